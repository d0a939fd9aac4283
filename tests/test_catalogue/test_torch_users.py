"""Popular packages from PyPI, each as the only pin of a project, over the catalogue's torches."""

import json
import re
from pathlib import Path
from textwrap import dedent

import pytest

from tests.support.driver import write_files
from tests.test_catalogue.rocm import DEB13, EXTRA_LINES
from tests.test_imports.registries import add_wheel
from tests.test_pins.test_sources import add_source

SCRIPT = Path(__file__).with_name("scripts") / "torch_users.py"
PACKAGES = [
    name.replace("_", "-") for name in re.findall(r"@example\ndef (\w+)", SCRIPT.read_text())
]
HEAD = "".join(f"{line}\n" for line in dict.fromkeys([DEB13, *EXTRA_LINES]))


def locked_project(store, top, torches, packages):
    pins = "".join(f'{name} = "*"\n' for name in packages)
    write_files(top, {"store.toml": f"packages = {torches}\n{HEAD}[pypi]\n{pins}".encode()})
    store("lock", "pins", cwd=top)
    (file,) = top.glob("locks/pins-*.lock")
    pinned = {pin["name"] for pin in json.loads(file.read_text())["packages"]}
    assert set(packages) <= pinned and not pinned & {"torch", "torchvision", "torchaudio"}
    return top


@pytest.mark.parametrize("package", PACKAGES)
@pytest.mark.parametrize(
    "torch",
    [
        pytest.param("py3-torch", marks=pytest.mark.large),
        pytest.param("py3-torch-rocm", marks=pytest.mark.hours),
    ],
)
def test_a_package_runs_its_first_example(own_store, tmp_path, torch, package):
    top = locked_project(own_store, tmp_path / "work", [torch], [package])
    # Some of them keep settings in the home directory, or report their use unless told not to.
    variables = [f"HOME={tmp_path}", "HF_HUB_OFFLINE=1", "YOLO_OFFLINE=true"]
    own_store("run", "--", "env", *variables, "python3", SCRIPT, package, cwd=top)


@pytest.mark.large
@pytest.mark.parametrize(
    "packages", [PACKAGES, ["transformers", "timm", "accelerate", "peft", "lightning"]], ids=len
)
def test_they_lock_over_the_rocm_torch(own_store, tmp_path, packages):
    top = locked_project(own_store, tmp_path / "work", ["py3-torch-rocm"], packages)
    assert (
        "py3-torchvision-rocm" in own_store("why", "pins", "py3-torchvision-rocm", cwd=top).stdout
    )


@pytest.mark.large
@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_one_set_of_pins_serves_two_backends(own_store, tmp_path, backend):
    """Only Debian's torch brings PyYAML, which timm needs."""
    top = locked_project(own_store, tmp_path / "work", ["py3-torch", "py3-torch-cuda"], ["timm"])
    own_store.env["STORE_BACKEND"] = backend
    own_store("run", "--", "python3", SCRIPT, "timm", cwd=top)
    code = "import torchvision as v; print(v.extension._check_cuda_version() > 0)"
    said = own_store("run", "--", "python3", "-c", code, cwd=top).stdout
    assert said.strip() == str(backend == "cuda")


@pytest.mark.large
def test_wheels_get_the_libraries_that_they_expect_of_a_host(own_store, tmp_path):
    """The first examples cover deb13, and this covers el8."""
    write_files(tmp_path, {"work/store.toml": '[pypi]\nnumba = "*"\nopencv-python = "*"'})
    own_store("lock", cwd=tmp_path / "work")
    code = """import cv2, numba, numpy
print(numba.njit(parallel=True)(lambda a: (a + 1).sum())(numpy.ones(9)), numba.threading_layer())
print(open('/proc/self/maps').read())"""
    said = own_store("run", "--", "python3", "-c", code, cwd=tmp_path / "work").stdout
    assert said.startswith("18.0 ") and re.search(r"/desktop-libraries/.*/libGL\.so", said)


OPERATOR = {
    "pyproject.toml": 'build-system.requires = ["setuptools", "torch"]',
    "setup.py": """
        from setuptools import setup
        from torch.utils.cpp_extension import BuildExtension, CppExtension
        modules, commands = [CppExtension("twice", ["twice.cpp"])], {"build_ext": BuildExtension}
        setup(name="twice", version="1", ext_modules=modules, cmdclass=commands)
        """,
    "twice.cpp": """
        #include <torch/library.h>
        TORCH_LIBRARY(twice, m) { m.def("of", [](const at::Tensor &t) { return t.add(t); }); }
        """,
}


@pytest.mark.large
def test_a_wheel_for_the_cuda_torch_is_built_again_for_the_cpu_torch(own_store, web, tmp_path):
    script = """gcc -shared -xc /dev/null -o libtorch_cuda.so
    gcc -shared -xc /dev/null -L. -Wl,--no-as-needed -ltorch_cuda -o twice.so"""
    own_store("run", "gcc", "--", "sh", "-ec", script, cwd=tmp_path)
    files = {"twice.so": (tmp_path / "twice.so").read_bytes()}
    add_wheel(web, "twice", "1", files, tag="cp313-cp313-manylinux_2_28_x86_64")
    add_source(web, "twice", files={name: dedent(text) for name, text in OPERATOR.items()})
    own_store.settings.write_text(f'registries.pypi = ["{web.url}"]')
    top = locked_project(own_store, tmp_path / "work", ["py3-torch"], ["twice"])
    code = """import importlib.util, torch
torch.ops.load_library(importlib.util.find_spec('twice').origin)
print(torch.ops.twice.of(torch.tensor(21)).item())"""
    assert own_store("run", "--", "python3", "-c", code, cwd=top).stdout == "42\n"
