"""Run the kinds of work that users give torch on the GPU, and compare each result with the CPU's.

On a modelled GPU no instruction runs, so there it checks only that each case launches kernels.
Exits with 1 if a case fails, and with 2 if there is no GPU.
"""

import argparse
import copy
import ctypes
import inspect
import os
import sys
import time
import warnings
from functools import partial

import torch
from torch import nn

# The largest error of any one tensor, as a share of its norm.
TOLERANCE = {torch.float32: 2e-3, torch.float16: 2e-2, torch.bfloat16: 8e-2}
REAL = tuple(TOLERANCE)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Recurrent(nn.Module):
    def __init__(self, dropout):
        super().__init__()
        self.lstm = nn.LSTM(32, 32, num_layers=2, dropout=dropout)

    def forward(self, x):
        return self.lstm(x)[0]


def convolution():
    # Smooth activations: a rounding error at a kink would change the gradient.
    return nn.Sequential(
        nn.Conv2d(8, 16, 3, padding=1, bias=False),
        nn.BatchNorm2d(16),
        nn.GELU(),
        nn.AvgPool2d(2),
        nn.Flatten(),
        nn.Linear(16 * 8 * 8, 10),
    )


def transformer():
    return nn.TransformerEncoderLayer(32, 4, 64, dropout=0.0, activation="gelu")


def solve(x):
    return torch.linalg.solve(x + 20 * torch.eye(len(x), device=x.device), x)


def cholesky(x):
    factor = torch.linalg.cholesky(x @ x.T + 20 * torch.eye(len(x), device=x.device))
    return torch.cholesky_solve(x, factor) + torch.cholesky_inverse(factor)


def least_squares(x):
    tall = x + 20 * torch.eye(*x.shape, device=x.device)
    return torch.linalg.lstsq(tall.detach(), x.cos()).solution


def sparse_product(x):
    size = len(x)
    columns = (torch.arange(2 * size).view(size, 2) * 7 % size).sort().values.flatten()
    rows, values = torch.arange(0, 2 * size + 1, 2), torch.arange(2.0 * size).cos()
    parts = (part.to(x.device) for part in (rows, columns, values.to(x.dtype)))
    return torch.sparse_csr_tensor(*parts, (size, size), check_invariants=False) @ x


def run_time_kernels(x):
    """torch compiles these when they are first called."""
    numbers = torch.complex(x, x.cos())
    return numbers.abs() + numbers.sgn().prod(0).real + torch.arange(1, 33).to(x.device).lgamma()


def elementwise(x):
    return (x * x + x).sin() * x.sigmoid()


def scripted(module, x):
    # torch.jit.script would return the function that it has tuned for the last type.
    function = torch.jit.CompilationUnit(inspect.getsource(elementwise)).elementwise
    # The fuser starts once the first runs have shown it the shapes.
    for _ in range(4):
        torch.autograd.grad(function(x).sum(), x)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        function(x)
    if not any(event.name.startswith("fused_") for event in profile.events()):
        raise RuntimeError("TorchScript fused nothing")
    return function


def compiled(module, x):
    return torch.compile(module, fullgraph=True)


class Case:
    """`make()` gives a module. `convert(module, x)` gives the form of it that the GPU runs."""

    def __init__(self, name, make, shape, types=(torch.float32,), convert=None, random=False):
        self.name, self.make, self.shape, self.types = name, make, shape, types
        self.convert, self.random = convert, random


CASES = [
    Case("convolution", convolution, (8, 8, 16, 16), REAL),
    Case("lstm", partial(Recurrent, 0.0), (6, 8, 32), REAL),
    Case("lstm-dropout", partial(Recurrent, 0.5), (6, 8, 32), REAL, random=True),
    Case("transformer", transformer, (6, 8, 32), REAL),
    Case("fft", partial(Function, lambda x: torch.view_as_real(torch.fft.rfft2(x))), (32, 32)),
    Case("solve", partial(Function, solve), (32, 32)),
    Case("cholesky", partial(Function, cholesky), (32, 32)),
    Case("least-squares", partial(Function, least_squares), (32, 16)),
    Case("sparse", partial(Function, sparse_product), (32, 32)),
    Case("run-time-kernels", partial(Function, run_time_kernels), (8, 32)),
    Case("torchscript", partial(Function, elementwise), (64, 64), REAL, scripted),
    Case("torch.compile", partial(Function, elementwise), (64, 64), convert=compiled),
]


def launches():
    """How many kernels the modelled GPU has been given, or None on a real one."""
    torch.cuda.synchronize()
    if "MODEL_GPU" not in os.environ:
        return None
    count = ctypes.CDLL(os.environ["HSA_MODEL_LIB"]).model_gpu_launches
    count.restype = ctypes.c_ulong
    return count()


def weights_like(result):
    return torch.arange(result.numel()).cos().view(result.shape).to(result)


def run(case, dtype):
    """Return a line for the report. Raises if the case fails."""
    torch.manual_seed(0)
    module, x = case.make().to(dtype), torch.randn(case.shape).to(dtype)
    on_gpu, gpu_x = copy.deepcopy(module).cuda(), x.cuda().requires_grad_()
    function = case.convert(on_gpu, gpu_x) if case.convert else on_gpu
    before = launches()
    result = function(gpu_x)
    between = launches()
    result.backward(weights_like(result))
    if before is not None:
        forward, backward = between - before, launches() - between
        if not (forward and backward):
            raise RuntimeError(f"{forward} kernels launched forward, and {backward} backward")
        return f"launched {forward} kernels forward and {backward} backward"

    found = [result, gpu_x.grad, *(p.grad for p in on_gpu.parameters())]
    if case.random:
        if not all(tensor.isfinite().all() and tensor.any() for tensor in found):
            raise RuntimeError("a result is zero or not finite")
        return "finite; random, so not compared"
    x = x.double().requires_grad_()
    result = module.double()(x)
    result.backward(weights_like(result).to(dtype).double())
    expected = [result, x.grad, *(p.grad for p in module.parameters())]
    errors = [(a.cpu() - b).norm() / b.norm() for a, b in zip(found, expected, strict=True)]
    # Not Python's max, which would pass over a NaN.
    error = torch.stack(errors).max().item()
    if not error <= TOLERANCE[dtype]:
        raise RuntimeError(f"differs from the CPU by {error:.1e}; the limit is {TOLERANCE[dtype]}")
    return f"within {error:.0e} of the CPU"


def main():
    names = [case.name for case in CASES]
    parser = argparse.ArgumentParser(prog="torch-self-test", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(names)}")
    wanted = parser.parse_args().cases or names
    if unknown := set(wanted) - set(names):
        parser.error(f"there is no case {', '.join(sorted(unknown))}")
    if not torch.cuda.is_available():
        parser.exit(2, f"torch {torch.__version__} finds no GPU; `store doctor` lists the host's\n")
    warnings.simplefilter("ignore", UserWarning)
    torch.backends.cudnn.allow_tf32 = False
    started, failed, passed = time.monotonic(), 0, 0
    print(f"torch {torch.__version__} on {torch.cuda.get_device_name()}")
    for case in (case for case in CASES if case.name in wanted):
        for dtype in case.types:
            try:
                verdict = f"ok      {run(case, dtype)}"
                passed += 1
            except Exception as error:
                verdict = f"FAILED  {type(error).__name__}: {str(error).strip()[:2000]}"
                failed += 1
            print(f"{case.name:17} {str(dtype).removeprefix('torch.'):9} {verdict}", flush=True)
    note = "; on a model, so no result was checked" if "MODEL_GPU" in os.environ else ""
    print(f"{passed} passed, {failed} failed in {time.monotonic() - started:.0f} s{note}")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
