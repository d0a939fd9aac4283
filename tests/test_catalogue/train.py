"""Train a small network on the CPU, and print the first and the last loss.

Data and weights come from a formula, since releases of torch may draw other random numbers.
"""

import json

import torch
from torch import nn

torch.set_num_threads(1)
images = torch.sin(torch.arange(64 * 64, dtype=torch.float64) ** 1.5).float().view(64, 1, 8, 8)
labels = (images[:, 0, :4].sum((1, 2)) > images[:, 0, 4:].sum((1, 2))).long()
model = nn.Sequential(
    nn.Conv2d(1, 4, 3),
    nn.BatchNorm2d(4),
    nn.Tanh(),
    nn.AvgPool2d(2),
    nn.Flatten(),
    nn.Linear(36, 2),
)
with torch.no_grad():
    for number, weights in enumerate(model.parameters()):
        weights.copy_(
            0.3 * torch.cos(torch.arange(weights.numel()) * 1.7 + number).view_as(weights)
        )

optimiser = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
losses = []
for _ in range(60):
    optimiser.zero_grad()
    loss = nn.functional.cross_entropy(model(images), labels)
    loss.backward()
    optimiser.step()
    losses.append(loss.item())
print(json.dumps([losses[0], losses[-1]]))
