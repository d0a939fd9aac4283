"""Check torchvision's compiled operators and image codecs against known results, on the CPU."""

import io

import PIL.Image
import torch
from torch.testing import assert_close
from torchvision import io as codecs
from torchvision import ops
from torchvision.transforms.functional import pil_to_tensor, to_pil_image

# The first two boxes overlap, and the second has the better score.
boxes = torch.tensor([[0.0, 0, 10, 10], [1, 1, 11, 11], [20, 20, 30, 30]])
assert ops.nms(boxes, torch.tensor([0.8, 0.9, 0.7]), 0.5).tolist() == [1, 2]

# Each pixel holds the number of its column, so each of the four bins averages to its centre.
ramp = torch.arange(8.0).repeat(1, 1, 8, 1).requires_grad_()
bins = ops.roi_align(ramp, [torch.tensor([[1.0, 1, 5, 5]])], output_size=2)
assert_close(bins[0, 0], torch.tensor([[2.0, 4], [2, 4]]))
bins.sum().backward()
assert_close(ramp.grad.sum(), torch.tensor(4.0))

if torch.backends.cuda.is_built():
    for name in ("nms", "roi_align", "deform_conv2d"):
        assert torch._C._dispatch_has_kernel_for_dispatch_key(f"torchvision::{name}", "CUDA"), name

steps = torch.arange(0, 256, 8, dtype=torch.uint8).repeat(32, 1)
image = torch.stack([steps, steps.T, 255 - steps])
assert torch.equal(codecs.decode_png(codecs.encode_png(image)), image)
assert_close(codecs.decode_jpeg(codecs.encode_jpeg(image, quality=95)), image, rtol=0, atol=12)
for kind in ("PNG", "WEBP", "GIF"):
    file = io.BytesIO()
    to_pil_image(image).save(file, kind, lossless=True)
    decoded = codecs.decode_image(torch.frombuffer(bytearray(file.getvalue()), dtype=torch.uint8))
    assert torch.equal(decoded, pil_to_tensor(PIL.Image.open(file).convert("RGB"))), kind
