"""Check torchaudio's transforms, compiled operators and files against known results, on the CPU."""

import math
import tempfile
from pathlib import Path

import torch
import torchaudio
from torch.testing import assert_close
from torchaudio import functional, transforms

RATE = 8000
tone = 0.5 * torch.sin(2 * math.pi * 1000 * torch.arange(RATE) / RATE).unsqueeze(0)

# Each of the spectrogram's bins is 20 Hz wide, and 10 Hz at half the rate.
spectrogram = transforms.Spectrogram(n_fft=400)
assert spectrogram(tone).mean(-1).argmax() == 50
assert spectrogram(functional.resample(tone, RATE, RATE // 2)).mean(-1).argmax() == 100

# The filter y[n] = x[n] + y[n - 1] / 2 halves an impulse at each step.
response = functional.lfilter(torch.eye(8)[0], torch.tensor([1, -0.5]), torch.tensor([1.0, 0]))
assert_close(response, 0.5 ** torch.arange(8.0))

if any(Path(torchaudio.__file__).parent.glob("lib/*.so")):
    labels = torch.tensor([[1, 1, 0, 2]])
    scores = (10.0 * torch.nn.functional.one_hot(labels)).log_softmax(-1)
    path, _ = functional.forced_align(scores, torch.tensor([[1, 2]]))
    assert path.tolist() == labels.tolist()

# Later releases leave files to another package, torchcodec.
if hasattr(torchaudio, "list_audio_backends"):
    with tempfile.TemporaryDirectory() as directory:
        for name in ("tone.wav", "tone.flac"):
            torchaudio.save(f"{directory}/{name}", tone, RATE)
            loaded, rate = torchaudio.load(f"{directory}/{name}")
            assert rate == RATE
            assert_close(loaded, tone, rtol=0, atol=1e-4)
