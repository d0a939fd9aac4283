"""Call torchvision's operators on the GPU, forward and backward, and use none of their results."""

import torch
from torchvision import ops

boxes = torch.tensor([[0.0, 0, 4, 4], [1, 1, 5, 5]]).cuda()
ops.nms(boxes, torch.tensor([0.8, 0.9]).cuda(), 0.5)

image = torch.ones(1, 4, 8, 8).cuda().requires_grad_()
regions = torch.tensor([[0.0, 1, 1, 5, 5]]).cuda()
for pool in (ops.roi_align, ops.roi_pool):
    pool(image, regions, output_size=2).sum().backward()

offsets, weights = torch.zeros(1, 18, 6, 6).cuda(), torch.ones(2, 4, 3, 3).cuda()
ops.deform_conv2d(image, offsets, weights).sum().backward()
torch.cuda.synchronize()
