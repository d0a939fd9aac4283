"""Call torchaudio's operators on the GPU, and use none of their results."""

import torch
from torchaudio import functional, transforms

# MIOpen would compile kernels for the convolution inside lfilter.
torch.backends.cudnn.enabled = False

sound = torch.ones(1, 800).cuda().requires_grad_()
transforms.Spectrogram().cuda()(sound).sum().backward()
coefficients = torch.tensor([[1, -0.5], [1, 0]]).cuda()
functional.lfilter(sound, *coefficients).sum().backward()
torch.cuda.synchronize()

# forced_align cannot be called on a modelled GPU, as it follows indices that its kernel returns.
assert torch._C._dispatch_has_kernel_for_dispatch_key("torchaudio::forced_align", "CUDA")
