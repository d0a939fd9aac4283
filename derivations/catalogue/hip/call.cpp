// hiprtc is checked here, as loading its kernel takes the runtime, which requires hiprtc.
#include <hip/hiprtc.h>

#include <string>

#include "call.h"

int main() {
  const char* source = "extern \"C\" __global__ void twice(float* v) { v[threadIdx.x] *= 2; }";
  hiprtcProgram program;
  size_t size;
  OK(hiprtcCreateProgram(&program, source, "twice.hip", 0, nullptr, nullptr));
  OK(hiprtcCompileProgram(program, 0, nullptr));
  OK(hiprtcGetCodeSize(program, &size));
  std::string code(size, ' ');
  OK(hiprtcGetCode(program, code.data()));

  hipModule_t module;
  hipFunction_t twice;
  float *values = on_gpu(), host[64];
  void* arguments[] = {&values};
  OK(hipModuleLoadData(&module, code.data()));
  OK(hipModuleGetFunction(&twice, module, "twice"));
  LAUNCH(hipModuleLaunchKernel(twice, 1, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr));

  // Fills and copies must not count, or a fall back to the CPU would pass for a launch.
  OK(hipMemset(values, 1, 1 << 20));
  OK(hipMemcpy(on_gpu(), values, 1 << 20, hipMemcpyDeviceToDevice));
  OK(hipMemcpy(host, values, sizeof host, hipMemcpyDeviceToHost));
  OK(launches() != 1);
}
