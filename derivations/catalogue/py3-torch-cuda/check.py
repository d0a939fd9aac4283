"""What can be checked of a CUDA torch without a GPU."""

import subprocess
import sys

import torch

out, version = sys.argv[1:]
assert torch.__version__.startswith(f"{version}+cu"), torch.__version__
assert torch.ones(3, 3).mm(torch.ones(3, 3)).numpy().sum() == 27
print("built for", torch._C._cuda_getArchFlags())

# In a process of its own, where nothing has loaded the libraries that it needs.
load = "import ctypes, sys; ctypes.CDLL(sys.argv[1])"
subprocess.run([sys.executable, "-c", load, f"{out}/lib/libtorch_cuda.so"], check=True)
