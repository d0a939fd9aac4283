"""What can be checked of a ROCm torch without a GPU."""

import ctypes
import os
import sys
from pathlib import Path

import torch
import torch.backends.xnnpack

out = Path(sys.argv[1])
assert Path(torch.__file__).is_relative_to(out), torch.__file__
assert torch.version.hip.startswith("7.2."), torch.version.hip
assert torch._C._cuda_getArchFlags().split() == os.environ["OPTION_TARGETS"].split()

assert torch.backends.xnnpack.enabled
if os.environ["OPTION_DISTRIBUTED"] == "1":
    assert torch.distributed.is_mpi_available()

x = torch.ones(8, 8, requires_grad=True)
(x @ x).sum().backward()
assert x.grad.eq(16).all()

for link in (out / "lib").glob("*.so"):
    ctypes.CDLL(link)
