"""The real packages. The opt-in tests use your own store, so that a finished build counts."""

import json
import mmap
import os
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from derivations.catalogue import Catalogue
from derivations.derivation import closure
from derivations.plan.plan_builds import plan
from tests.support.driver import output_of

TRAIN = Path(__file__).with_name("train.py")
TOLERANCE = 1e-5
ROCM = """
    rocm-core hsa-runtime hip comgr hiprtc hipcc rocm-smi roctracer rocblas hipblas-common hipblas
    hipblaslt rocsolver hipsolver rocsparse hipsparse hipsparselt rocfft hipfft rocrand hiprand
    rocprim hipcub rocthrust miopen rccl
"""


def losses(store, name):
    return json.loads(store("run", name, "--", "python3", TRAIN).stdout)


def test_every_version_of_every_recipe_can_be_planned():
    catalogue = Catalogue()
    for name in catalogue.names():
        for version, recipe in catalogue.recipe(name).versions.items():
            if (
                recipe.imports
                and "python {python}.*" in recipe.imports.packages
                and version != "3.12"
            ):
                # Only a project can choose and lock these.
                continue
            assert plan(catalogue, [f"{name}@{version}"])[0].derivation.version == version


def test_rocm_gathers_one_derivation_a_library():
    steps = closure(plan(Catalogue(), ["rocm"]), "run")
    assert {step.name for step in steps if step.recipe.family == "rocm"} == {"rocm", *ROCM.split()}


def test_the_cpu_torch_trains(store):
    first, last = losses(store, "py3-torch")
    assert last < first / 2


@pytest.mark.large
def test_a_deb13_program_runs_as_it_is_on_this_host(own_store):
    source = "#include <gnu/libc-version.h>\n#include <iostream>\n"
    source += "int main() { std::cout << gnu_get_libc_version(); }"
    script = "mkdir $out/bin; g++ main.cpp -o $out/bin/libc-version"
    toml = 'platform = "deb13_amd64_gcc14"'
    own_store.recipe("libc-version", script, files={"main.cpp": source}, tools=["gcc"], toml=toml)
    assert output_of(own_store.realise("libc-version") / "bin/libc-version") == "2.43"


@pytest.mark.large
def test_rocm_passes_its_check(own_store):
    assert (own_store.realise("rocm") / ".store/deps/hipcc/bin/hipcc").exists()


@pytest.mark.hours
def test_the_rocm_torch_trains_as_the_cpu_torch_does(own_store):
    code = "import torch; print(torch.version.hip)"
    assert own_store("run", "py3-torch-rocm", "--", "python3", "-c", code).stdout.startswith("7.2.")
    found, expected = losses(own_store, "py3-torch-rocm"), losses(own_store, "py3-torch")
    print(found, expected)
    assert found == pytest.approx(expected, abs=TOLERANCE)


@pytest.mark.hours
def test_the_rocm_torch_holds_gpu_code_and_loads_by_its_links(own_store):
    lib = own_store.realise("py3-torch-rocm") / "lib"
    with open(lib / "libtorch_hip.so", "rb") as file:
        section = ELFFile(file).get_section_by_name(".hip_fatbin")
        content, start = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ), section["sh_offset"]
        assert content.find(b"amdhsa--gfx942", start, start + section["sh_size"]) > 0
    links = sorted(lib.glob("*.so"))
    assert {"libc10_hip.so", "libtorch_cpu.so", "libtorch_python.so"} <= {p.name for p in links}
    for link in links:
        assert os.readlink(link).startswith("python3.13/site-packages/torch/lib/")
        own_store(
            "run", "py3-torch-rocm", "--", "python3", "-c", f"import ctypes; ctypes.CDLL('{link}')"
        )
