#include <rocfft/rocfft.h>

#include "call.h"

int main() {
  rocfft_plan plan;
  size_t length = 64;
  void* values = on_gpu();
  OK(rocfft_setup());
  OK(rocfft_plan_create(&plan, rocfft_placement_inplace, rocfft_transform_type_complex_forward,
                        rocfft_precision_single, 1, &length, 1, nullptr));
  LAUNCH(rocfft_execute(plan, &values, nullptr, nullptr));
  OK(rocfft_plan_destroy(plan));
  OK(rocfft_cleanup());
}
