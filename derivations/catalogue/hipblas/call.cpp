#include <hipblas/hipblas.h>

#include "call.h"

int main() {
  hipblasHandle_t handle;
  OK(hipblasCreate(&handle));
  LAUNCH(hipblasGemmEx(handle, HIPBLAS_OP_T, HIPBLAS_OP_N, 128, 128, 128, &one, on_gpu(),
                       HIP_R_16BF, 128, on_gpu(), HIP_R_16BF, 128, &zero, on_gpu(), HIP_R_16BF, 128,
                       HIPBLAS_COMPUTE_32F, HIPBLAS_GEMM_DEFAULT));
}
