#include <hiprand/hiprand.h>

#include "call.h"

int main() {
  hiprandGenerator_t generator;
  OK(hiprandCreateGenerator(&generator, HIPRAND_RNG_PSEUDO_PHILOX4_32_10));
  LAUNCH(hiprandGenerateUniform(generator, on_gpu(), 1024));
}
