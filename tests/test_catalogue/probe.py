"""Say which torch this is, whether its children get the same one, and what it has loaded."""

import json
from pathlib import Path

import torch
import torch.multiprocessing


def backend():
    return "rocm" if torch.version.hip else "cuda" if torch.version.cuda else "cpu"


def square(tensor):
    tensor.copy_(tensor.mm(tensor))
    return backend()


if __name__ == "__main__":
    # This way of sharing starts a helper program, torch_shm_manager.
    torch.multiprocessing.set_sharing_strategy("file_system")
    ones = torch.ones(3, 3).share_memory_()
    with torch.multiprocessing.get_context("spawn").Pool(1) as pool:
        child = pool.apply(square, [ones])
    lines = Path("/proc/self/maps").read_text().splitlines()
    found = {
        "version": torch.__version__,
        "backend": backend(),
        "child": child,
        "shared": ones.sum().item(),
        "targets": [] if backend() == "cpu" else torch._C._cuda_getArchFlags().split(),
        "libraries": sorted(
            {line[line.index("/") :] for line in lines if " r-xp " in line and "/" in line}
        ),
    }
    print(json.dumps(found))
