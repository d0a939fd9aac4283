"""Compile, load and launch a Triton kernel on the modelled GPU, with no torch."""

import ctypes
import os

import triton
import triton.language as tl
from triton.backends.amd.driver import HIPLauncher, HIPUtils
from triton.backends.compiler import GPUTarget

# Triton takes the runtime that the process has loaded, as it does under torch.
hip = ctypes.CDLL("libamdhip64.so.7")
model = ctypes.CDLL(os.environ["HSA_MODEL_LIB"])


@triton.jit
def softened(values):
    places = values + tl.arange(0, 256)
    tl.store(places, tl.exp(tl.load(places)) / tl.sum(tl.load(places)))


class Buffer:
    def __init__(self):
        self.address = ctypes.c_void_p()
        assert hip.hipMalloc(ctypes.byref(self.address), 1024) == 0

    def data_ptr(self):
        return self.address.value


utils = HIPUtils()
device = utils.get_device_properties(0)
target = GPUTarget("hip", device["arch"].partition(":")[0], device["warpSize"])
assert target.arch == os.environ["MODEL_GPU"], device

source = triton.compiler.ASTSource(softened, {"values": "*fp32"})
kernel = triton.compile(source, target=target)
function = utils.load_binary(kernel.name, kernel.kernel, kernel.metadata.shared, 0)[1]
launch = HIPLauncher(source, kernel.metadata)
launch(1, 1, 1, 0, function, kernel.packed_metadata, None, None, None, Buffer())
assert hip.hipDeviceSynchronize() == 0
assert model.model_gpu_launches() == 1
print(f"launched {kernel.name} on {target.arch}")
