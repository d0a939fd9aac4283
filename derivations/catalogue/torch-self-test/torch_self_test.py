"""Run the kinds of work that users give torch on the GPU, and compare each result with the CPU's.

On a modelled GPU no instruction runs, so there it checks only that each case launches kernels.
The cases of FlashAttention, torchvision and torchaudio run if those packages are installed.
Exits with 1 if a case fails, and with 2 if there is no GPU.
"""

import argparse
import copy
import ctypes
import importlib.util
import inspect
import os
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import nn

# The largest error of any one tensor, as a share of its norm.
TOLERANCE = {torch.float32: 2e-3, torch.float16: 2e-2, torch.bfloat16: 8e-2}
REAL = tuple(TOLERANCE)
HALF = (torch.float16, torch.bfloat16)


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


class Attention(nn.Module):
    """Plain attention. The input's heads are those of the queries, the keys and the values."""

    def __init__(self, heads, causal=False, lengths=None):
        super().__init__()
        self.heads, self.causal, self.lengths = heads, causal, lengths

    def forward(self, x):
        if self.lengths:
            return torch.cat([self.attend(sequence) for sequence in x.split(self.lengths)])
        return self.attend(x)

    def attend(self, x):
        q, k, v = (part.transpose(-2, -3) for part in x.split(self.heads, -2))
        k, v = (part.repeat_interleave(self.heads[0] // self.heads[1], -3) for part in (k, v))
        scores = q @ k.mT * q.shape[-1] ** -0.5
        if self.causal:
            scores = scores + torch.full_like(scores, -torch.inf).triu(1)
        return (scores.softmax(-1) @ v).transpose(-2, -3)


def flash_attention(module, x):
    """The same as `module`, which is an Attention."""
    import flash_attn

    function = flash_attn.flash_attn_func
    if module.lengths:
        starts = torch.tensor([0, *module.lengths]).cumsum(0).int().to(x.device)
        function = partial(
            flash_attn.flash_attn_varlen_func,
            cu_seqlens_q=starts,
            cu_seqlens_k=starts,
            max_seqlen_q=max(module.lengths),
            max_seqlen_k=max(module.lengths),
        )
    return lambda x: function(*x.split(module.heads, -2), causal=module.causal)


def boxes(count):
    """Overlapping boxes within 32 by 32, whose corners are exact in every type."""
    numbers = torch.randint(0, 14, (count, 4), generator=torch.Generator().manual_seed(0))
    return torch.cat([numbers[:, :2], numbers[:, :2] + numbers[:, 2:] + 4], 1)


def nms(scores):
    import torchvision

    # No overlap of these boxes is so near the threshold that rounding would decide.
    return torchvision.ops.nms(boxes(len(scores)).to(scores), scores, 0.4371)


def roi_align(images):
    import torchvision

    regions = torch.cat([torch.arange(12).view(12, 1) % len(images), boxes(12)], 1).to(images)
    return torchvision.ops.roi_align(images, regions, 5, 0.5, sampling_ratio=2, aligned=True)


def spectrogram():
    import torchaudio

    return torchaudio.transforms.Spectrogram(n_fft=128)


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


@dataclass
class Case:
    """`make()` gives a module. `convert(module, x)` gives the form of it that the GPU runs."""

    name: str
    make: Callable
    shape: tuple
    types: tuple = (torch.float32,)
    convert: Callable = None
    random: bool = False
    # The result is a list of indices, which has no gradient and must be equal to the CPU's.
    indices: bool = False
    package: str = "torch"


def flash_case(name, shape, **options):
    make = partial(Attention, **options)
    return Case(name, make, shape, HALF, flash_attention, package="flash_attn")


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
    # No length is a multiple of the kernels' blocks, and the longer ones need several blocks.
    flash_case("flash", (2, 300, 12, 64), heads=(4, 4, 4)),
    flash_case("flash-causal", (2, 300, 8, 128), heads=(4, 2, 2), causal=True),
    flash_case("flash-lengths", (400, 6, 64), heads=(4, 1, 1), causal=True, lengths=(99, 1, 300)),
    Case("nms", partial(Function, nms), (300,), indices=True, package="torchvision"),
    Case("roi-align", partial(Function, roi_align), (2, 8, 16, 16), package="torchvision"),
    Case("spectrogram", spectrogram, (4, 2000), package="torchaudio"),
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


def run_for_indices(module, x):
    gpu_x = x.cuda()
    before = launches()
    if before is None:
        found, expected = module(gpu_x).cpu(), module(x)
        if not torch.equal(found, expected):
            raise RuntimeError(f"the GPU chose {found.tolist()}, and the CPU {expected.tolist()}")
        return f"the same {len(found)} indices as the CPU"
    try:
        module(gpu_x)
    except RuntimeError as error:
        # The number of indices is read back. From the model it is noise, which torch may refuse.
        if "HIP error" in str(error) or launches() == before:
            raise
    if not (count := launches() - before):
        raise RuntimeError("no kernel was launched")
    return f"launched {count} kernels"


def run(case, dtype):
    """Return a line for the report. Raises if the case fails."""
    torch.manual_seed(0)
    module, x = case.make().to(dtype), torch.randn(case.shape).to(dtype)
    if case.indices:
        return run_for_indices(module, x)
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
    named = parser.parse_args().cases
    if unknown := set(named) - set(names):
        parser.error(f"there is no case {', '.join(sorted(unknown))}")
    cases = [case for case in CASES if case.name in (named or names)]
    absent = [case for case in cases if not importlib.util.find_spec(case.package)]
    if named and absent:
        parser.error(f"the case {absent[0].name} needs {absent[0].package}, which is not installed")
    if not torch.cuda.is_available():
        parser.exit(2, f"torch {torch.__version__} finds no GPU; `store doctor` lists the host's\n")
    warnings.simplefilter("ignore", UserWarning)
    torch.backends.cudnn.allow_tf32 = False
    started, failed, passed = time.monotonic(), 0, 0
    print(f"torch {torch.__version__} on {torch.cuda.get_device_name()}")
    for case in cases:
        if case in absent:
            print(f"{case.name:27} skipped {case.package} is not installed")
            continue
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
