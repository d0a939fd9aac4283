// g++ cannot read hip_fp8.h, and the call needs none of it.
#define HIP_INCLUDE_HIP_HIP_FP8_H
#include <hipsparselt/hipsparselt.h>

#include "call.h"

int main() {
  hipsparseLtHandle_t handle;
  hipsparseLtMatDescriptor_t sparse, dense;
  hipsparseLtMatmulDescriptor_t product;
  hipsparseLtMatmulAlgSelection_t algorithm;
  hipsparseLtMatmulPlan_t plan;
  hipStream_t stream = nullptr;
  OK(hipsparseLtInit(&handle));
  OK(hipsparseLtStructuredDescriptorInit(&handle, &sparse, 128, 128, 128, 16, HIP_R_16F,
                                         HIPSPARSE_ORDER_COL, HIPSPARSELT_SPARSITY_50_PERCENT));
  OK(hipsparseLtDenseDescriptorInit(&handle, &dense, 128, 128, 128, 16, HIP_R_16F,
                                    HIPSPARSE_ORDER_COL));
  OK(hipsparseLtMatmulDescriptorInit(&handle, &product, HIPSPARSE_OPERATION_TRANSPOSE,
                                     HIPSPARSE_OPERATION_NON_TRANSPOSE, &sparse, &dense, &dense,
                                     &dense, HIPSPARSELT_COMPUTE_32F));
  OK(hipsparseLtMatmulAlgSelectionInit(&handle, &algorithm, &product, HIPSPARSELT_MATMUL_ALG_DEFAULT));
  OK(hipsparseLtMatmulPlanInit(&handle, &plan, &product, &algorithm));
  LAUNCH(hipsparseLtMatmul(&handle, &plan, &one, on_gpu(), on_gpu(), &zero, on_gpu(), on_gpu(),
                           on_gpu(), &stream, 1));
}
