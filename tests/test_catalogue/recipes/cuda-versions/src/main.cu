// Asks each library for its major version, which takes no GPU.
#include <cublas_v2.h>
#include <cudnn.h>
#include <cufft.h>
#include <curand.h>
#include <cusolverDn.h>
#include <cusparse.h>
#include <nccl.h>

#include <cstdio>

template <typename Status>
void show(const char* name, Status (*get)(libraryPropertyType, int*)) {
  int major = 0;
  get(MAJOR_VERSION, &major);
  std::printf("%s %d\n", name, major);
}

int main() {
  show("cublas", cublasGetProperty);
  show("cudnn", cudnnGetProperty);
  show("cufft", cufftGetProperty);
  show("curand", curandGetProperty);
  show("cusolver", cusolverGetProperty);
  show("cusparse", cusparseGetProperty);
  int version = 0;
  ncclGetVersion(&version);
  std::printf("nccl %d\n", version / 10000);
}
