"""Usage: extensions.py NAME DEVICE. Call one compiled operator, and print its launches.

These calls are given their sizes, as nothing can be read back from the modelled GPU.
"""

import importlib
import sys

import torch
import torch_self_test

name, device = sys.argv[1:]
importlib.import_module(f"torch_{name}")
launches = torch_self_test.launches if device == "cuda" else lambda: 0
values = torch.randn(8, 4).to(device)
rows, columns = torch.arange(9).to(device), torch.arange(8).to(device)
calls = {
    "scatter": lambda: torch.ops.torch_scatter.segment_sum_csr(values, rows, None),
    "cluster": lambda: torch.ops.torch_cluster.random_walk(rows, columns, columns, 4, 1.0, 1.0),
    "sparse": lambda: torch.ops.torch_sparse.spmm_sum(
        None, rows, columns, None, None, None, values
    ),
}
before = launches()
calls[name]()
print("launched", launches() - before)
