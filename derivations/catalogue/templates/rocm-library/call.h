// What the libraries' checks share. Each makes a real call on the modelled GPU.
#include <hip/hip_runtime_api.h>
#include <model-gpu.h>

#include <cstdio>
#include <cstdlib>

// Every ROCm library returns 0 for success.
#define OK(...) require(int(__VA_ARGS__), #__VA_ARGS__)

// The call must succeed, and launch a kernel.
#define LAUNCH(...)                                                   \
  do {                                                                \
    unsigned long before = launches();                                \
    OK(__VA_ARGS__);                                                  \
    require(launches() == before, "a kernel launch by " #__VA_ARGS__); \
  } while (0)

inline void require(int status, const char* what) {
  if (!status) return;
  fprintf(stderr, "failed, with status %d: %s\n", status, what);
  exit(1);
}

inline unsigned long launches() {
  OK(hipDeviceSynchronize());
  return model_gpu_launches();
}

template <typename T = float>
T* on_gpu(size_t bytes = 1 << 22) {
  T* memory;
  OK(hipMalloc(&memory, bytes));
  return memory;
}

inline const float one = 1, zero = 0;
