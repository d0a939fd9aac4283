"""Time two torches on one CPU core: a small operator's call, and a convolution's training step.

Run it as `python -m benchmarks.torch_cpu [NAME NAME]`. The rounds alternate between the two, and
each keeps its least processor time. It exits with 1 if the first takes over 1.1 times as long.
"""

import argparse
import json
import subprocess
import sys

LIMIT = 1.1
MEASURE = """
import json, time, timeit, torch
from torch import nn

torch.set_num_threads(1)
a, images = torch.ones(4), torch.randn(16, 16, 32, 32)
model = nn.Sequential(nn.Conv2d(16, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 32, 3))
optimiser = torch.optim.SGD(model.parameters(), lr=0.01)

def step():
    optimiser.zero_grad()
    model(images).square().mean().backward()
    optimiser.step()

cases = {"small operator": (lambda: a + a, 20000), "training step": (step, 5)}
best = lambda f, n: min(timeit.repeat(f, timer=time.process_time, number=n, repeat=5)) / n
print(json.dumps({name: best(*case) for name, case in cases.items()}))
"""


def measure(name: str) -> dict[str, float]:
    command = [sys.executable, "-m", "cli", "run", name, "--", "python3", "-c", MEASURE]
    seconds: dict[str, float] = json.loads(subprocess.check_output(command))
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", nargs="?", default="py3-torch-rocm")
    parser.add_argument("second", nargs="?", default="py3-torch@2.6.0")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    rounds = [(measure(args.first), measure(args.second)) for _ in range(args.rounds)]
    ratios = []
    for case in rounds[0][0]:
        first, second = (min(pair[side][case] for pair in rounds) for side in (0, 1))
        ratios.append(first / second)
        print(f"{case}: {first * 1e6:.2f} us against {second * 1e6:.2f} us, {ratios[-1]:.2f} times")
    sys.exit(max(ratios) > LIMIT)


if __name__ == "__main__":
    main()
