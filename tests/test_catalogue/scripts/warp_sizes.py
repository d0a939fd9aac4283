"""Usage: warp_sizes.py DEVICE DIRECTORY. Call operators whose host code needs the warp size.

The modelled GPU logs the launches of each case to DIRECTORY/CASE.
The device `cpu` only tries this script.
"""

import os
import sys

import torch
from torch.nn import functional

device, directory = sys.argv[1:]
# MIOpen would take the convolution.
torch.backends.cudnn.enabled = False


def ones(*shape):
    return torch.ones(shape, device=device, requires_grad=True)


def numbers(count):
    return torch.arange(count, device=device)


CASES = {
    "softmax": lambda: ones(4, 256).softmax(1),
    "long-softmax": lambda: ones(4, 2049).softmax(1),
    "aligned-softmax": lambda: ones(4, 2048).softmax(1),
    "layer-norm": lambda: functional.layer_norm(ones(256, 64), (64,), ones(64), ones(64)),
    "group-norm": lambda: functional.group_norm(ones(2, 4, 3, 3), 2, ones(4), ones(4)),
    "embedding": lambda: functional.embedding(numbers(8), ones(8, 16)),
    "index": lambda: ones(8, 256)[numbers(8)],
    "sum": lambda: ones(512, 128).sum(1),
    "kthvalue": lambda: ones(4, 10).kthvalue(2).values,
    "topk": lambda: ones(4, 10).topk(2, sorted=False).values,
    "depthwise": lambda: functional.conv2d(ones(2, 4, 8, 8), ones(4, 1, 3, 3), groups=4),
    "repeat": lambda: ones(1024).repeat_interleave(numbers(1024) * 0 + 1, output_size=1024),
}
for name, case in CASES.items():
    os.environ["MODEL_GPU_SIZES_LOG"] = f"{directory}/{name}"
    result = case()
    result.backward(torch.ones_like(result))
    if device == "cuda":
        torch.cuda.synchronize()
