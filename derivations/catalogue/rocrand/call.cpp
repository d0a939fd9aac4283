#include <rocrand/rocrand.h>

#include "call.h"

int main() {
  rocrand_generator generator;
  OK(rocrand_create_generator(&generator, ROCRAND_RNG_PSEUDO_PHILOX4_32_10));
  LAUNCH(rocrand_generate_uniform(generator, on_gpu(), 1024));
}
