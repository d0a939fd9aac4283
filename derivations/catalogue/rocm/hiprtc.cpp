// Compiles a kernel for gfx942, which takes no GPU, and prints the code object.
#include <hip/hiprtc.h>

#include <iostream>
#include <string>

int main() {
  const char* source = "extern \"C\" __global__ void twice(float* v) { v[threadIdx.x] *= 2; }";
  const char* options[] = {"--offload-arch=gfx942"};
  hiprtcProgram program;
  size_t size = 0;
  hiprtcCreateProgram(&program, source, "twice.hip", 0, nullptr, nullptr);
  if (hiprtcCompileProgram(program, 1, options) != HIPRTC_SUCCESS) {
    hiprtcGetProgramLogSize(program, &size);
    std::string log(size, ' ');
    hiprtcGetProgramLog(program, log.data());
    std::cerr << log;
    return 1;
  }
  hiprtcGetCodeSize(program, &size);
  std::string code(size, ' ');
  hiprtcGetCode(program, code.data());
  std::cout << code;
}
