// The first points of Sobol's sequence, from cuRAND's generator for the host.
#include <curand.h>

#include <cstdio>

int main() {
  curandGenerator_t generator;
  float points[4];
  if (curandCreateGeneratorHost(&generator, CURAND_RNG_QUASI_SOBOL32)) return 1;
  if (curandGenerateUniform(generator, points, 4)) return 2;
  for (float point : points) std::printf("%.2f ", point);
}
