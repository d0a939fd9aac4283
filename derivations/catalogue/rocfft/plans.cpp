// Each of these kinds of transform has kernels of its own, which are compiled when it is planned.
#include <rocfft/rocfft.h>

#include <vector>

#include "call.h"

void transform(rocfft_transform_type type, rocfft_precision precision, std::vector<size_t> lengths) {
  rocfft_plan plan;
  void *in = on_gpu(), *out = on_gpu();
  OK(rocfft_plan_create(&plan, rocfft_placement_notinplace, type, precision, lengths.size(),
                        lengths.data(), 1, nullptr));
  LAUNCH(rocfft_execute(plan, &in, &out, nullptr));
  OK(rocfft_plan_destroy(plan));
}

int main() {
  OK(rocfft_setup());
  transform(rocfft_transform_type_complex_forward, rocfft_precision_half, {64});
  transform(rocfft_transform_type_complex_inverse, rocfft_precision_double, {1 << 14});
  transform(rocfft_transform_type_complex_forward, rocfft_precision_single, {101});
  transform(rocfft_transform_type_real_forward, rocfft_precision_single, {15});
  transform(rocfft_transform_type_real_inverse, rocfft_precision_single, {16, 16, 16});
  OK(rocfft_cleanup());
}
