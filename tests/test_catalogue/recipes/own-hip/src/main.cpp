#include <hip/hip_runtime.h>

__global__ void count_up(int* numbers) { numbers[threadIdx.x] = threadIdx.x; }

int main() {
  int* numbers;
  if (hipMalloc(&numbers, 32 * sizeof(int)) != hipSuccess) return 1;
  count_up<<<1, 32>>>(numbers);
  return hipGetLastError() != hipSuccess || hipDeviceSynchronize() != hipSuccess;
}
