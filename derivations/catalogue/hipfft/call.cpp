#include <hipfft/hipfft.h>

#include "call.h"

int main() {
  hipfftHandle plan;
  OK(hipfftPlan1d(&plan, 16, HIPFFT_R2C, 1));
  LAUNCH(hipfftExecR2C(plan, on_gpu(), on_gpu<hipfftComplex>()));
  OK(hipfftDestroy(plan));
}
