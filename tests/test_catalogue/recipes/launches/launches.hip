// launches CASE [NUMBER]: one use of the modelled GPU.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#define OK(...)                                                            \
  if (hipError_t error = __VA_ARGS__) {                                    \
    fprintf(stderr, "%s from %s\n", hipGetErrorName(error), #__VA_ARGS__); \
    exit(1);                                                               \
  }

extern "C" __global__ __launch_bounds__(128) void bounded(float* values) { values[threadIdx.x] *= 2; }

extern "C" __global__ void tiled(float* values) {
  __shared__ float tile[8192];
  tile[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  values[threadIdx.x] = tile[int(values[0])];
}

// Its array is too large for registers, so the runtime has to give it scratch memory.
extern "C" __global__ void spilled(float* values) {
  float own[1024];
  for (int i = 0; i < 1024; i++) own[i] = values[i + threadIdx.x];
  values[threadIdx.x] = own[int(values[0])];
}

static void copies(size_t bytes) {
  std::vector<char> host(bytes);
  void *device, *pinned, *managed;
  OK(hipMalloc(&device, bytes));
  OK(hipMemcpy(device, host.data(), bytes, hipMemcpyHostToDevice));
  OK(hipMemcpy(host.data() + 1, device, bytes - 1, hipMemcpyDeviceToHost));
  OK(hipMemcpy2D(device, 1024, host.data(), 1024, 1000, bytes / 1024, hipMemcpyHostToDevice));
  OK(hipHostRegister(host.data(), bytes, 0));
  OK(hipMemcpyAsync(device, host.data(), bytes, hipMemcpyHostToDevice));
  OK(hipDeviceSynchronize());
  OK(hipHostUnregister(host.data()));
  OK(hipHostMalloc(&pinned, bytes));
  OK(hipMemcpy(pinned, device, bytes, hipMemcpyDeviceToHost));
  OK(hipMallocManaged(&managed, bytes));
  static_cast<char*>(managed)[bytes - 1] = 1;
  OK(hipMemAdvise(managed, bytes, hipMemAdviseSetReadMostly, 0));
  OK(hipMemPrefetchAsync(managed, bytes, 0));
  OK(hipMemcpy(managed, device, bytes, hipMemcpyDefault));
  OK(hipFree(managed));
}

int main(int count, char** words) {
  std::string name = words[1];
  size_t number = count > 2 ? atol(words[2]) : 0;
  hipDeviceProp_t gpu;
  float* values;
  OK(hipGetDeviceProperties(&gpu, 0));
  OK(hipMalloc(&values, 1 << 16));
  if (name == "describe") {
    printf("%s warp=%d processors=%d GiB=%zu shared=%zu\n", gpu.gcnArchName, gpu.warpSize,
           gpu.multiProcessorCount, gpu.totalGlobalMem >> 30, gpu.sharedMemPerBlock);
  } else if (name == "copies") {
    copies(number);
  } else if (name == "warps") {
    bounded<<<dim3(5, 3), dim3(gpu.warpSize, 2)>>>(values);
    tiled<<<1, 256, 100>>>(values);
    spilled<<<1024, 256>>>(values);
  } else if (name == "threads") {
    bounded<<<1, number>>>(values);
  } else if (name == "shared") {
    tiled<<<1, 64, number>>>(values);
  } else {
    return 2;
  }
  OK(hipGetLastError());
  OK(hipDeviceSynchronize());
}
