constexpr int kTile = 16;

__global__ void saxpy(const float* x, const float* y, float* out, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = 2 * x[i] + y[i];
}

__global__ void matmul(const float* a, const float* b, float* c, int size) {
  __shared__ float left[kTile][kTile], right[kTile][kTile];
  const int x = threadIdx.x, y = threadIdx.y;
  const int row = blockIdx.y * kTile + y, column = blockIdx.x * kTile + x;
  float sum = 0;
  for (int start = 0; start < size; start += kTile) {
    left[y][x] = a[row * size + start + x];
    right[y][x] = b[(start + y) * size + column];
    __syncthreads();
    for (int k = 0; k < kTile; ++k) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  c[row * size + column] = sum;
}

float* shared_floats(int count) {
  float* memory;
  cudaMallocManaged(&memory, count * sizeof(float));
  return memory;
}

void run_saxpy(const float* x, const float* y, float* out, int count) {
  saxpy<<<(count + 255) / 256, 256>>>(x, y, out, count);
  cudaDeviceSynchronize();
}

void run_matmul(const float* a, const float* b, float* c, int size) {
  matmul<<<dim3(size / kTile, size / kTile), dim3(kTile, kTile)>>>(a, b, c, size);
  cudaDeviceSynchronize();
}
