// CUDA's arrays, which here are plain device memory.
#pragma once

#include <cuda.h>

#include "ptx/textures.h"

struct CUarray_st {
  CUDA_ARRAY3D_DESCRIPTOR descriptor;
  sim::Image image;
};
