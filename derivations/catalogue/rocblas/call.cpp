#include <rocblas/rocblas.h>

#include "call.h"

int main() {
  rocblas_handle handle;
  OK(rocblas_create_handle(&handle));
  LAUNCH(rocblas_sgemm(handle, rocblas_operation_none, rocblas_operation_none, 128, 128, 128, &one,
                       on_gpu(), 128, on_gpu(), 128, &zero, on_gpu(), 128));
}
