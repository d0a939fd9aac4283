"""torchvision and torchaudio, for each backend."""

from pathlib import Path

import pytest

from derivations.catalogue import BUILT_IN, Catalogue
from derivations.derivation import closure
from derivations.plan.plan_builds import plan

CHECKS = [
    Path(BUILT_IN, "templates/torchvision/vision.py"),
    Path(BUILT_IN, "templates/torchaudio/audio.py"),
]
KERNELS = {
    "py3-torchvision-rocm": ["nms_kernel", "roi_align_forward", "roi_align_backward"],
    "py3-torchaudio-rocm": ["fft", "iir_cu_kernel"],
}


@pytest.mark.parametrize(
    ("torch", "backend", "expected"),
    [
        ("py3-torch", "", ("2.13.0", "0.28.0", "2.11.1")),
        ("py3-torch-cuda", "-cuda", ("2.13.0", "0.28.0", "2.11.1")),
        ("py3-torch-rocm", "-rocm", ("2.6.0", "0.21.0", "2.6.0")),
        ("py3-torch@2.6.0", "", ("2.6.0", "0.21.0", "2.6.0")),
        *(("torch-stack", end, ("2.6.0", "0.21.0", "2.6.0")) for end in ("", "-cuda", "-rocm")),
    ],
)
def test_the_versions_follow_the_torch(torch, backend, expected):
    names = [f"py3-torch{part}{backend}" for part in ("", "vision", "audio")]
    steps = closure(plan(Catalogue(), [torch, *names[1:]]))
    found = sorted((step.name, step.derivation.version) for step in steps if step.name in names)
    assert found == sorted(zip(names, expected, strict=True))


@pytest.mark.parametrize(
    ("backend", "version"),
    [
        pytest.param("", "0.28.0", marks=pytest.mark.large),
        pytest.param("", "0.21.0", marks=pytest.mark.large),
        pytest.param("-cuda", "0.28.0", marks=pytest.mark.large),
        pytest.param("-cuda", "0.21.0", marks=pytest.mark.large),
        pytest.param("-rocm", "0.21.0", marks=pytest.mark.hours),
    ],
)
def test_operators_codecs_and_a_spectrogram_are_right_from_a_moved_export(moved, backend, version):
    tree, host = moved(f"py3-torchvision{backend}@{version}", f"py3-torchaudio{backend}")
    for script in CHECKS:
        host.run(tree / "bin/python3", script, PATH=None)


@pytest.mark.hours
@pytest.mark.parametrize("name", KERNELS)
def test_the_rocm_operators_launch_their_own_kernels_from_a_moved_export(moved, name):
    tree, host = moved(name, "model-gpu")
    log, script = host.folder / "launched", Path(BUILT_IN, name, "launch.py")
    command = (tree / "bin/model-gpu", "gfx942", "python3", script)
    host.run(*command, PATH=None, HOME=host.folder, MODEL_GPU_LOG=log)
    assert not [kernel for kernel in KERNELS[name] if kernel not in log.read_text()]


@pytest.mark.hours
def test_an_audit_reproduces_the_rocm_torchvision(own_store):
    own_store.realise("py3-torchvision-rocm")
    (result,) = own_store.json("audit", "py3-torchvision-rocm")["results"]
    assert (result["verdict"], result["method"]) == ("match", "built")
