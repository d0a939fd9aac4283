// Sums the squares below 1000 and says where. nvcc makes it for the GPU, and g++ for the CPU.
#include <cstdio>
#include <fstream>
#include <string>

constexpr int count = 1000;

#ifdef __CUDACC__
__global__ void add(unsigned long long* sum) { atomicAdd(sum, threadIdx.x * threadIdx.x); }

int main() {
  unsigned long long sum = 0, *there;
  cudaMalloc(&there, sizeof sum);
  cudaMemset(there, 0, sizeof sum);
  add<<<1, count>>>(there);
  if (auto error = cudaMemcpy(&sum, there, sizeof sum, cudaMemcpyDeviceToHost)) {
    std::fprintf(stderr, "%s\n", cudaGetErrorString(error));
    return 1;
  }
  std::ifstream maps("/proc/self/maps");
  std::string line;
  while (std::getline(maps, line) && line.find("/libcuda.so") == line.npos) {}
  std::printf("cuda %llu %s\n", sum, line.substr(line.find('/')).c_str());
}
#else
int main() {
  unsigned long long sum = 0;
  for (int n = 0; n < count; n++) sum += n * n;
  std::printf("cpu %llu\n", sum);
}
#endif
