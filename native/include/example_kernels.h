/* The C interface of the example library. It is the same for every target.
 *
 * Matrices are row-major, and strides count elements. A pointer is aligned to its element, and
 * addresses memory that the target's device can reach. `stream` is a cudaStream_t, a hipStream_t or
 * an in-order sycl::queue*; NULL is the default one, and the CPU ignores it. Work on a device is
 * queued, and is complete after ek_sync.
 *
 * Each function returns an ek_status, or a positive error code of the CUDA or HIP runtime.
 */
#ifndef EXAMPLE_KERNELS_H
#define EXAMPLE_KERNELS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum ek_status {
  EK_OK = 0,
  EK_INVALID_ARGUMENT = -1,
  EK_UNSUPPORTED = -2,
  EK_NO_MEMORY = -3,
  EK_DEVICE_ERROR = -4
};
enum ek_dtype { EK_FLOAT32 = 0, EK_FLOAT16 = 1, EK_BFLOAT16 = 2 };
enum { EK_ALL_ROWS = -1 };

/* Sets logits[r][v] to -inf unless bit v % 32 of mask[r][v / 32] is set. The CPU takes only
 * EK_FLOAT32.
 *
 * `count` is the length of `indices`, the rows to change, or EK_ALL_ROWS. An index outside
 * [0, rows) is passed over: a device could report it only by making the caller wait. */
int ek_token_bitmask(void* logits, int64_t dtype, int64_t rows, int64_t vocab,
                     int64_t logits_stride, const int32_t* mask, int64_t mask_stride,
                     const int64_t* indices, int64_t count, void* stream);

/* out[r][c] = x[r][c] / sqrt(mean(x[r]^2) + epsilon) * weight[c]. `out` may be `x`. */
int ek_rms_norm(float* out, int64_t out_stride, const float* x, int64_t x_stride,
                const float* weight, int64_t rows, int64_t columns, float epsilon, void* stream);

/* c[m][n] = a[m][k] times b[k][n]. `c` overlaps neither. */
int ek_gemm(float* c, int64_t c_stride, const float* a, int64_t a_stride, const float* b,
            int64_t b_stride, int64_t m, int64_t n, int64_t k, void* stream);

/* Device memory, aligned to 64 bytes or more. */
int ek_alloc(void** pointer, int64_t bytes, void* stream);
/* Waits for the stream first. */
int ek_free(void* pointer, void* stream);
/* Either side may be host or device memory. */
int ek_copy(void* to, const void* from, int64_t bytes, void* stream);
int ek_sync(void* stream);

#ifdef __cplusplus
}
#endif
#endif
