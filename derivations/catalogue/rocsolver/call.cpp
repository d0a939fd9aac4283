#include <rocsolver/rocsolver.h>

#include "call.h"

int main() {
  rocblas_handle handle;
  OK(rocblas_create_handle(&handle));
  LAUNCH(rocsolver_sgetrf(handle, 32, 32, on_gpu(), 32, on_gpu<int>(), on_gpu<int>()));
}
