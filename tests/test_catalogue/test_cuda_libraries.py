"""CUDA's libraries, and CMake projects that use them or the CUDA torch."""

import shutil
from collections import Counter

import pytest

from derivations.catalogue import Catalogue
from derivations.derivation import closure
from derivations.plan.plan_builds import plan
from tests.support.driver import output_of

LIBRARIES = ["cublas", "cudnn", "cufft", "curand", "cusolver", "cusparse", "nccl"]


def test_the_cuda_torch_shares_each_library_with_its_recipe():
    *libraries, torch = plan(Catalogue(), [*LIBRARIES, "py3-torch-cuda"])
    steps = closure([torch], "run")
    assert {step.id for step in libraries} <= {step.id for step in steps}
    wheels = Counter(pin.name for step in steps for pin in step.pins if "nvidia" in pin.name)
    assert wheels["nvidia-cublas"] == max(wheels.values()) == 1


@pytest.mark.large
def test_a_cmake_project_calls_curand(own_store, moved):
    tree, host = moved("random-app")
    assert host(tree / "bin/random-app") == "0.00 0.50 0.75 0.25"
    assert output_of(own_store.path("random-app") / "bin/random-app") == "0.00 0.50 0.75 0.25"


@pytest.mark.large
def test_a_program_links_all_of_them_and_shares_them_with_torch(moved):
    tree, host = moved("cuda-versions", "py3-torch-cuda")
    majors = [f"{s.name} {s.recipe.version.split('.')[0]}" for s in plan(Catalogue(), LIBRARIES)]
    assert host(tree / "bin/cuda-versions").splitlines() == majors
    for name in LIBRARIES:
        assert len({path.resolve() for path in tree.rglob(f"lib{name}.so.*")}) == 1


@pytest.mark.large
def test_a_kernel_that_cmake_built_computes_on_the_gpu_if_there_is_one(own_store, moved):
    tree, _ = moved("cmake-squares")
    assert b"arch sm_90" in (own_store.path("cmake-squares") / "bin/squares").read_bytes()
    if not shutil.which("nvidia-smi"):
        pytest.skip("the rest takes an NVIDIA GPU")
    assert int(output_of(tree / "bin/squares").split()[1]) == sum(n * n for n in range(1000))


@pytest.mark.large
def test_a_cpp_program_finds_the_cuda_torch_with_cmake(own_store, moved):
    tree, host = moved("torch-app-cuda")
    assert host(tree / "bin/torch-app") == "27"
    assert output_of(own_store.path("torch-app-cuda") / "bin/torch-app") == "27"
