#include <hip/hip_runtime.h>

__global__ void twice(float* values) { values[threadIdx.x] *= 2; }

int main() {
  float* values;
  if (hipMalloc(&values, 64 * sizeof(float)) != hipSuccess) return 1;
  twice<<<1, 64>>>(values);
  return hipDeviceSynchronize() != hipSuccess;
}
