"""Compare each compiled reduction with plain torch, on the CPU."""

import torch
import torch_scatter
from torch.testing import assert_close

torch.manual_seed(0)
values = torch.randn(60, 4, requires_grad=True)
groups = torch.arange(60) // 10
for theirs, plain in {"sum": "sum", "mean": "mean", "min": "amin", "max": "amax"}.items():
    expected = getattr(values.view(6, 10, 4), plain)(1)
    for found in (
        torch_scatter.scatter(values, groups, dim=0, reduce=theirs),
        torch_scatter.segment_coo(values, groups, reduce=theirs),
        torch_scatter.segment_csr(values, torch.arange(0, 61, 10), reduce=theirs),
    ):
        assert_close(found, expected)
        gradients = (
            torch.autograd.grad(r.sum(), values, retain_graph=True) for r in (found, expected)
        )
        assert_close(*gradients)
