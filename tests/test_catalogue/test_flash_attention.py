"""FlashAttention: its results under Triton's interpreter, and its launches on the modelled GPU."""

import json
import re
import shutil
from pathlib import Path

import pytest

from derivations.catalogue import BUILT_IN
from tests.support.driver import write_files
from tests.test_catalogue.test_rocm import SCRIPTS, on_model

NAME = "py3-flash-attn-rocm"
RECIPE = Path(BUILT_IN, NAME)
KERNELS = ("attn_fwd", "_bwd_preprocess", "_bwd_kernel_dkdv", "_bwd_kernel_dq")


@pytest.fixture
def over_cpu_torch(own_store):
    """The name of the same recipe over Debian's torch, which need not be compiled."""
    name = "py3-flash-attn-cpu"
    recipe = shutil.copytree(RECIPE, own_store.recipes / name) / "recipe.toml"
    text = recipe.read_text().replace(NAME, name).replace("py3-torch-rocm", "py3-torch")
    recipe.write_text(text.replace('backend.name = "rocm"', 'run.requires = ["py3-triton@3.2.0"]'))
    return name


def audited(store, name):
    store("realise", name)
    (result,) = store.json("audit", name)["results"]
    return result["verdict"], result["method"]


def measured(tree, host, subject):
    """What attention.py prints. It must have launched each of FlashAttention's kernels."""
    log = host.folder / "launched"
    command = (tree / "bin/python3", SCRIPTS / "attention.py", subject)
    printed = on_model(tree, host, "/usr/bin/env", f"MODEL_GPU_LOG={log}", *command)
    assert not [kernel for kernel in KERNELS if kernel not in log.read_text()]
    return json.loads(printed.splitlines()[-1])


@pytest.mark.large
def test_it_agrees_with_plain_attention_under_the_interpreter(own_store, over_cpu_torch):
    report = own_store("run", over_cpu_torch, "--", "python3", RECIPE / "compare.py").stdout
    passed = set(re.findall(r"^(\S+) float16 ok ", report, re.MULTILINE))
    assert {"full", "causal", "grouped", "grouped-causal", "dropout", "refusals"} <= passed
    assert {"wrong-shapes", "wrong-lengths"} <= passed


@pytest.mark.large
def test_an_audit_reproduces_it_over_the_cpu_torch(own_store, over_cpu_torch):
    assert audited(own_store, over_cpu_torch) == ("match", "built")


@pytest.mark.large
def test_a_pin_of_its_pypi_name_takes_the_recipe(own_store, tmp_path):
    text = f'packages = ["{NAME}"]\nplatform = "deb13_amd64_gcc14"\npypi.flash-attn = "*"'
    project = write_files(tmp_path / "project", {"store.toml": text})
    assert f"uses flash-attn 2.8.3.post2 of {NAME}" in own_store("lock", cwd=project).stderr


@pytest.mark.large
def test_the_self_test_refuses_a_named_case_whose_package_is_absent(own_store):
    done = own_store("run", "py3-torch@2.6.0", "--", "torch-self-test", "flash", code=2)
    assert "the case flash needs flash_attn, which is not installed" in done.stderr


@pytest.mark.hours
def test_the_self_test_launches_it_from_a_moved_export(moved):
    cases = ("flash", "flash-causal", "flash-lengths")
    report = on_model(*moved(NAME, "model-gpu"), "torch-self-test", *cases)
    row = r"^(\S+) +(\w+) +ok +launched [1-9]\d* kernels forward and [1-9]\d* backward$"
    wanted = {(case, dtype) for case in cases for dtype in ("float16", "bfloat16")}
    assert set(re.findall(row, report, re.MULTILINE)) == wanted


@pytest.mark.hours
def test_a_long_sequence_takes_under_a_tenth_of_plain_attentions_memory(moved):
    peaks = measured(*moved(NAME, "model-gpu"), "memory")
    print(peaks)
    assert 0 < peaks["flash"] < peaks["plain"] / 10
    assert 0 < peaks["dropout"] < peaks["plain"] / 10


@pytest.mark.hours
def test_transformers_takes_it(moved):
    assert measured(*moved(NAME, "py3-transformers", "model-gpu"), "llama") == "flash_attention_2"


@pytest.mark.hours
def test_an_audit_reproduces_it(own_store):
    assert audited(own_store, NAME) == ("match", "built")
