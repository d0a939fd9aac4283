"""Compile a HIP kernel in the given directory with `cpp_extension.load`, and launch it."""

import sys
from pathlib import Path

import torch
from torch.utils import cpp_extension

SOURCE = """
#include <torch/extension.h>

__global__ void add_one(float* values) { values[threadIdx.x] += 1; }

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  module.def("add_one", [](torch::Tensor values) {
    add_one<<<1, values.numel()>>>(values.data_ptr<float>());
  });
}
"""

source = Path(sys.argv[1], "add_one.cu")
source.write_text(SOURCE)
extension = cpp_extension.load("add_one", [str(source)])
extension.add_one(torch.zeros(32, device="cuda"))
torch.cuda.synchronize()
