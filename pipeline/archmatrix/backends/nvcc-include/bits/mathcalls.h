/* Lets nvcc read the <math.h> of a new glibc.
 *
 * glibc 2.41 added sinpi and cospi, and 2.42 added rsqrt. CUDA has long declared functions of those names, without
 * glibc's noexcept, and nvcc refuses the two side by side. So glibc's are declared under other names here, and a
 * CUDA source sees the same functions as it does on an older system.
 *
 * There is no include guard: <math.h> includes this file once for each floating-point type.
 */
#if defined(__CUDACC__) && __CUDACC_VER_MAJOR__ <= 13 && __GLIBC_PREREQ(2, 41)
#pragma push_macro("__SIMD_DECL")
#undef __SIMD_DECL /* it looks up a macro by the function's name, and there is none for the new names */
#define __SIMD_DECL(function)
#if __CUDACC_VER_MAJOR__ < 13 /* CUDA 13 agrees with glibc on these two */
#define sinpi glibc_sinpi
#define cospi glibc_cospi
#endif
#define rsqrt glibc_rsqrt
#include_next <bits/mathcalls.h>
#undef sinpi
#undef cospi
#undef rsqrt
#pragma pop_macro("__SIMD_DECL")
#else
#include_next <bits/mathcalls.h>
#endif
