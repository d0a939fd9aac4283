"""Published models, from a moved export of a project with the ROCm torch and the usual pins.

The weights, 1.8 GB in all, come from Hugging Face into its usual cache.
"""

import json
import subprocess
from array import array
from pathlib import Path

import pytest

from derivations.catalogue import BUILT_IN
from tests.test_catalogue import rocm
from tests.test_catalogue.rocm import SCRIPTS, WARPS, on_model

pytestmark = pytest.mark.hours
MODELS = {
    "distilgpt2": "distilbert/distilgpt2",
    "bert": "google-bert/bert-base-uncased",
    "t5": "google-t5/t5-small",
    "resnet": "microsoft/resnet-50",
    "vit": "google/vit-base-patch16-224",
    "detr": "facebook/detr-resnet-50",
    "whisper": "openai/whisper-tiny",
}
PINS = {"transformers": "5.27.1", "accelerate": "1.16.0", "peft": "0.22.0", "lightning": "2.6.6"}
VISION_PINS = {"timm": "1.0.32"}
DOWNLOAD = """
import sys
from huggingface_hub import snapshot_download
for name in sys.argv[1:]:
    print(snapshot_download(name, allow_patterns=["config.json", "model.safetensors"]))
"""


def exported(directory, packages, pins, *lines, extra=True):
    lines += (
        f"packages = {json.dumps(packages)}",
        *(f'pypi.{n} = "=={v}"' for n, v in pins.items()),
    )
    store = rocm.project_store(directory, *lines, extra=extra)
    store("lock", "pins")
    store("realise")
    return rocm.moved_export(store, directory)


def downloaded(tree, names):
    """The arguments that give models.py these models."""
    command = [tree / "bin/python3", "-c", DOWNLOAD, *(MODELS[name] for name in names)]
    directories = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return [f"{n}={d}" for n, d in zip(names, directories.splitlines(), strict=True)]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    packages = ["py3-torch-rocm", "py3-torchvision-rocm", "py3-torchaudio-rocm", "model-gpu"]
    return exported(tmp_path_factory.mktemp("whole"), packages, PINS | VISION_PINS, *rocm.BOTH_GPUS)


@pytest.fixture(scope="module")
def torch_alone(tmp_path_factory):
    packages = ["py3-torch-rocm", "model-gpu"]
    return exported(tmp_path_factory.mktemp("alone"), packages, PINS, *rocm.BOTH_GPUS)


@pytest.fixture(scope="module", params=["whole", "torch_alone"])
def stack(request):
    """An export, its host and its models. DETR needs timm, and timm needs torchvision."""
    tree, host = request.getfixturevalue(request.param)
    names = [name for name in MODELS if name != "detr" or request.param == "whole"]
    return tree, host, downloaded(tree, names)


@pytest.fixture(scope="module")
def debian(tmp_path_factory):
    directory, packages = tmp_path_factory.mktemp("debian"), ["py3-torch", "py3-torchvision"]
    return exported(directory, packages, PINS | VISION_PINS, rocm.DEB13, extra=False)


def cpu_outputs(tree, host, models):
    host.run(
        tree / "bin/python3", SCRIPTS / "models.py", "outputs", host.folder, *models, PATH=None
    )
    names = [text.partition("=")[0] for text in models]
    return {name: array("f", (host.folder / f"{name}.float32").read_bytes()) for name in names}


@pytest.mark.parametrize("gpu", WARPS)
def test_each_model_launches_a_training_step_in_two_types(stack, gpu):
    tree, host, models = stack
    command = ("python3", SCRIPTS / "models.py", "train", "cuda", *models)
    log = host.folder / f"{gpu}.sizes"
    printed = on_model(tree, host, *command, gpu=gpu, MODEL_GPU_SIZES_LOG=log)
    rows = [json.loads(line) for line in printed.splitlines() if line.startswith("{")]
    print(*(row.get("error", row) for row in rows), sep="\n")
    assert len(rows) == 2 * len(models)
    assert not [row for row in rows if not all(map(row.get, ("forward", "backward", "step")))]
    of_torch = [launch for launch in rocm.launch_sizes(log) if launch.name.startswith("_ZN2at")]
    assert {launch.warp for launch in of_torch} == {WARPS[gpu]}


def test_cpu_outputs_are_those_of_debians_torch(stack, debian):
    found, expected = cpu_outputs(*stack), cpu_outputs(*debian, stack[2])
    wrong = []
    for name, values in expected.items():
        errors = [abs(a - b) for a, b in zip(found[name], values, strict=True)]
        print(f"{name}: differs by {max(errors):.1e}, in values up to {max(map(abs, values)):.1f}")
        # Not by max, which would pass over a NaN.
        if not all(error <= 1e-4 for error in errors):
            wrong.append(name)
    assert not wrong


def test_each_pin_can_be_imported(whole):
    tree, host = whole
    modules = ", ".join(PINS | VISION_PINS)
    host.run(tree / "bin/python3", "-c", f"import {modules}", PATH=None, HOME=host.folder)


@pytest.mark.parametrize("gpu", WARPS)
@pytest.mark.parametrize(
    ("package", "kernels"),
    [
        ("py3-torchvision-rocm", ["nms_kernel", "roi_align_forward", "roi_align_backward"]),
        ("py3-torchaudio-rocm", ["fft"]),
    ],
    ids=["vision", "audio"],
)
def test_nms_roi_align_and_a_spectrogram_launch(whole, gpu, package, kernels):
    log, script = whole[1].folder / f"{package}-{gpu}", Path(BUILT_IN, package, "launch.py")
    on_model(*whole, "python3", script, gpu=gpu, MODEL_GPU_LOG=log)
    assert not [kernel for kernel in kernels if kernel not in log.read_text()]
