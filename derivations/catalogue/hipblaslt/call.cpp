#include <hipblaslt/hipblaslt.h>

#include "call.h"

int main() {
  hipblasLtHandle_t handle;
  hipblasLtMatmulDesc_t product;
  hipblasLtMatrixLayout_t square;
  hipblasLtMatmulPreference_t preference;
  hipblasLtMatmulHeuristicResult_t best;
  int found = 0;
  OK(hipblasLtCreate(&handle));
  OK(hipblasLtMatmulDescCreate(&product, HIPBLAS_COMPUTE_32F, HIP_R_32F));
  OK(hipblasLtMatrixLayoutCreate(&square, HIP_R_16F, 128, 128, 128));
  OK(hipblasLtMatmulPreferenceCreate(&preference));
  OK(hipblasLtMatmulAlgoGetHeuristic(handle, product, square, square, square, square, preference, 1,
                                     &best, &found));
  OK(found != 1);
  float* result = on_gpu();
  LAUNCH(hipblasLtMatmul(handle, product, &one, on_gpu(), square, on_gpu(), square, &zero, result,
                         square, result, square, &best.algo, nullptr, 0, nullptr));
}
