# What the package of a ROCm torch leaves behind.

find_package(hip CONFIG)

set(HIP_FOUND TRUE)
set(PYTORCH_FOUND_HIP TRUE)
set(PYTORCH_ROCM_ARCH "$CACHE{CMAKE_HIP_ARCHITECTURES}")
set(ROCM_INCLUDE_DIRS "${ROCM_PATH}/include")

set(HIP_VERSION "${ARCHMATRIX_TORCH_HIP_VERSION}")
set(ROCM_VERSION_DEV "${ARCHMATRIX_TORCH_TOOLKIT_VERSION}")
foreach(_name IN ITEMS HIP_VERSION ROCM_VERSION_DEV)
  string(REPLACE "." ";" _numbers "${${_name}}")
  list(GET _numbers 0 ${_name}_MAJOR)
  list(GET _numbers 1 ${_name}_MINOR)
  list(GET _numbers 2 ${_name}_PATCH)
endforeach()
math(EXPR TORCH_HIP_VERSION "${HIP_VERSION_MAJOR} * 100 + ${HIP_VERSION_MINOR}")
math(EXPR ROCM_VERSION_DEV_INT
  "${ROCM_VERSION_DEV_MAJOR} * 10000 + ${ROCM_VERSION_DEV_MINOR} * 100 + ${ROCM_VERSION_DEV_PATCH}")

if(TARGET hip::host)
  target_link_libraries(torch INTERFACE hip::host)
endif()
