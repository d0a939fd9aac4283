"""Train with DistributedDataParallel, each rank on data of its own.

The argument names the back end, which is Gloo by default.
"""

import sys

import torch
from torch import distributed, nn

distributed.init_process_group(sys.argv[1] if sys.argv[1:] else "gloo")
torch.manual_seed(distributed.get_rank())
model = nn.parallel.DistributedDataParallel(nn.Linear(4, 1))
optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
x = torch.randn(64, 4)
# Alone, a rank would learn a bias of its own number. Together they learn the mean.
y = x.sum(1, keepdim=True) + distributed.get_rank()
x, y = torch.cat([x, -x]), torch.cat([y, 2 * distributed.get_rank() - y])
for _ in range(100):
    optimiser.zero_grad()
    nn.functional.mse_loss(model(x), y).backward()
    optimiser.step()
print(f"bias {model.module.bias.item():.2f}\n", end="", flush=True)
distributed.barrier()
distributed.destroy_process_group()
