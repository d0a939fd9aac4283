"""Compare the compiled sparse products with dense ones, on the CPU."""

import torch
from torch.testing import assert_close
from torch_sparse import SparseTensor

torch.manual_seed(0)
dense, other = torch.randn(20, 30).relu(), torch.randn(30, 5)
sparse = SparseTensor.from_dense(dense)
assert_close(sparse @ other, dense @ other)
assert_close(sparse.t().to_dense(), dense.T)
assert_close(sparse.sum(dim=1), dense.sum(1))
assert_close(sparse.fill_diag(1.0).to_dense(), dense.clone().fill_diagonal_(1.0))
