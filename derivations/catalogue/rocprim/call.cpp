#include <rocprim/rocprim.hpp>

#include "call.h"

#if defined(__GFX9__)
static_assert(ROCPRIM_WAVEFRONT_SIZE == 64);
#elif defined(__GFX10__) || defined(__GFX11__) || defined(__GFX12__)
static_assert(ROCPRIM_WAVEFRONT_SIZE == 32);
#endif

int main() {
  size_t bytes = 1 << 22;
  LAUNCH(rocprim::reduce(on_gpu(bytes), bytes, on_gpu(), on_gpu(), 1 << 16));
}
