"""Start an RCCL group of one on the modelled GPU, and print how many kernels a sum launches."""

import torch
from torch import distributed
from torch_self_test import launches

distributed.init_process_group("nccl", store=distributed.HashStore(), rank=0, world_size=1)
values = torch.ones(1024, device="cuda")
before = launches()
# In a group of one, a plain sum is only a copy.
distributed.all_reduce(values, distributed._make_nccl_premul_sum(2.0))
print("launched", launches() - before)
distributed.destroy_process_group()
