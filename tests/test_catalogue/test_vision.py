"""torchvision and torchaudio, for each backend."""

import pytest

from derivations.catalogue import Catalogue
from derivations.derivation import closure
from derivations.plan.steps import plan


def versions(*names):
    return {step.name: step.derivation.version for step in closure(plan(Catalogue(), names))}


@pytest.mark.parametrize(
    ("torch", "backend", "expected"),
    [
        ("py3-torch", "", ("2.13.0", "0.28.0", "2.11.1")),
        ("py3-torch-cuda", "-cuda", ("2.13.0", "0.28.0", "2.11.1")),
        ("py3-torch@2.6.0", "", ("2.6.0", "0.21.0", "2.6.0")),
        ("torch-stack", "", ("2.6.0", "0.21.0", "2.6.0")),
        ("torch-stack", "-cuda", ("2.6.0", "0.21.0", "2.6.0")),
    ],
)
def test_the_versions_follow_the_torch(torch, backend, expected):
    names = [f"py3-torch{part}{backend}" for part in ("", "vision", "audio")]
    found = versions(torch, *names[1:])
    assert tuple(found[name] for name in names) == expected
