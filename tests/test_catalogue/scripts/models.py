"""Run published models on small inputs. Each MODEL is NAME=DIRECTORY.

`models.py train DEVICE MODEL...` prints a line of JSON for each model and type, with the number of
kernels that each part of a training step launched. The device `meta` tries this script with no GPU,
and fails on each read of a result that is not answered here.
`models.py outputs DIRECTORY MODEL...` saves there what each model computes on the CPU.
"""

import json
import sys
import traceback

import numpy
import torch
import transformers
from torch.overrides import TorchFunctionMode


def words(length=8):
    return torch.arange(2 * length).view(2, length) * 37 + 100


def waves(*shape):
    """Not torch's random numbers, so that two builds of torch get exactly the same input."""
    return torch.from_numpy(numpy.random.default_rng(0).standard_normal(shape, dtype="float32"))


# ResNet-50 is also DETR's first part. With one size of image, MIOpen compiles its kernels once.
IMAGES = waves(2, 3, 64, 64)
MODELS = {
    "distilgpt2": ("GPT2LMHeadModel", {"input_ids": words(), "labels": words()}),
    "bert": ("BertForMaskedLM", {"input_ids": words(), "labels": words()}),
    "t5": ("T5ForConditionalGeneration", {"input_ids": words(), "labels": words(4)}),
    "resnet": ("ResNetForImageClassification", {"pixel_values": IMAGES, "labels": torch.arange(2)}),
    "vit": (
        "ViTForImageClassification",
        {"pixel_values": waves(1, 3, 224, 224), "labels": torch.arange(1)},
    ),
    # DETR's own loss matches boxes on the CPU, by costs that it reads back.
    "detr": ("DetrForObjectDetection", {"pixel_values": IMAGES}),
    "whisper": (
        "WhisperForConditionalGeneration",
        {"input_features": waves(1, 80, 3000), "labels": words(4)[:1]},
    ),
}


class FixedAnswers(TorchFunctionMode):
    """Answers the questions that Python asks of a GPU's tensors, as a model would give noise."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function in (torch.Tensor.__bool__, torch.Tensor.__contains__) and not args[0].is_cpu:
            return False
        return function(*args, **(kwargs or {}))


def load(name, directory):
    # By default, transformers replaces some of torch's operators by kernels that it downloads.
    kind = getattr(transformers, MODELS[name][0])
    return kind.from_pretrained(directory, local_files_only=True, use_kernels=False)


def training_step(model, inputs, launches):
    optimiser = torch.optim.AdamW(model.train().parameters(), foreach=True)
    start = launches()
    with FixedAnswers():
        result = model(**inputs)
    loss = result.logits.mean() + result.pred_boxes.mean() if result.loss is None else result.loss
    forward = launches()
    loss.backward()
    backward = launches()
    optimiser.step()
    optimiser.zero_grad()
    return {
        "forward": forward - start,
        "backward": backward - forward,
        "step": launches() - backward,
    }


def train(device, directories):
    launches = int
    if device == "cuda":
        from torch_self_test import launches
    for name, directory in directories.items():
        model = load(name, directory).to(device)
        for type_name in ("float32", "bfloat16"):
            dtype = getattr(torch, type_name)
            inputs = {
                key: value.to(device, dtype if value.is_floating_point() else None)
                for key, value in MODELS[name][1].items()
            }
            try:
                row = training_step(model.to(dtype), inputs, launches)
            except Exception:
                row = {"error": traceback.format_exc()}
            print(json.dumps({"model": name, "type": type_name} | row), flush=True)


@torch.no_grad()
def outputs(to, directories):
    for name, directory in directories.items():
        load(name, directory)(**MODELS[name][1]).logits.numpy().tofile(f"{to}/{name}.float32")


transformers.logging.disable_progress_bar()
action, where, *models = sys.argv[1:]
{"train": train, "outputs": outputs}[action](where, dict(text.split("=", 1) for text in models))
