#include <hipsolver/hipsolver.h>

#include "call.h"

int main() {
  hipsolverHandle_t handle;
  OK(hipsolverDnCreate(&handle));
  LAUNCH(hipsolverDnSgetrf(handle, 32, 32, on_gpu(), 32, on_gpu(), on_gpu<int>(), on_gpu<int>()));
}
