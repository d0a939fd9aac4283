"""The torch variants, CUDA and the extensions."""

import json
import re
import shutil
from pathlib import Path

import pytest

from derivations.catalogue import BUILT_IN, Catalogue
from derivations.derivation import closure
from derivations.errors import InputError
from derivations.plan.plan_builds import plan
from tests.support.driver import opened, output_of, write_files

RECIPES = Path(__file__).with_name("recipes")
PROBE = Path(__file__).with_name("probe.py")
EXTENSIONS = ["scatter", "cluster", "sparse"]
SQUARES = sum(n * n for n in range(1000))


def probed(tree, host, backend):
    found = json.loads(host(tree / "bin/python3", PROBE, STORE_BACKEND=backend, PATH=None))
    allowed = r"libcuda\.so|libnvidia-"
    # An el8 export leaves glibc to the host.
    allowed += r"|/(ld-linux|lib(c|m|dl|rt|util|pthread)[.-])" * (tree / "el8_amd64_gcc13").exists()
    outside = [f for f in found["libraries"] if not f.startswith(f"{tree}/")]
    assert not [file for file in outside if not re.search(allowed, file)]
    assert found["backend"] == found["child"] == backend and found["shared"] == 27
    assert "usage:" in host(tree / "bin/torchrun", "--help", STORE_BACKEND=backend)
    return found


def test_an_extension_set_against_the_wrong_torch_fails_when_planning(tmp_path):
    text = Path(BUILT_IN, "py3-torch-scatter-cuda.toml").read_text()
    write_files(
        tmp_path, {"py3-torch-scatter-cuda.toml": text.replace("py3-torch-cuda", "py3-torch")}
    )
    with pytest.raises(InputError, match="is for cuda, but would be built against py3-torch,"):
        plan(Catalogue([str(tmp_path)]), ["py3-torch-scatter-cuda"])


def test_a_cuda_option_moves_no_other_backends_id():
    def ids(*overrides):
        steps = plan(Catalogue(), ["py3-torch-sparse", "py3-torch-sparse-cuda"], "", overrides)
        return {(step.name, step.id) for step in closure(steps)}

    changed = ids("py3-torch-scatter-cuda.targets=sm_90") - ids()
    assert {name for name, _ in changed} == {"py3-torch-scatter-cuda", "py3-torch-sparse-cuda"}


@pytest.mark.large
def test_a_moved_export_computes_on_the_gpu_if_there_is_one(moved):
    tree, _ = moved("squares", "squares-cuda")
    assert output_of(tree / "bin/squares", env={"CUDA_VISIBLE_DEVICES": ""}) == f"cpu {SQUARES}"
    if not shutil.which("nvidia-smi"):
        pytest.skip("the rest takes an NVIDIA GPU")
    backend, total, driver = output_of(tree / "bin/squares").split(maxsplit=2)
    assert (backend, int(total)) == ("cuda", SQUARES) and not driver.startswith(str(tree))


@pytest.mark.large
def test_nvcc_runs_in_parallel_and_its_objects_do_not_show_it(own_store):
    script = """
        export CCACHE_DISABLE=1
        codes='-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90'
        for jobs in 1 3; do JOBS=$jobs nvcc $codes -c squares.cu; cp squares.o $out/$jobs.o; done
        bash -x /usr/libexec/cuda/nvcc --version 2>$out/trace
    """
    files = {"squares.cu": (RECIPES / "squares.cu").read_text()}
    own_store.recipe("twice", script, files=files, tools=["cuda"])
    path = own_store.realise("twice")
    assert (path / "1.o").read_bytes() == (path / "3.o").read_bytes()
    command = (path / "trace").read_text().splitlines()[-1].split()
    assert {"--threads", "--split-compile", "--jobserver"} <= set(command)


@pytest.mark.large
@pytest.mark.parametrize("version", ["2.6.0", "2.11.0", "2.13.0"])
def test_the_cuda_torch_imports_from_a_moved_export(own_store, moved, version):
    path = own_store.realise(f"py3-torch-cuda@{version}")
    assert re.fullmatch(rf"{version}-[0-9a-f]{{32}}", path.name)
    found = probed(*moved(f"py3-torch-cuda@{version}"), "cuda")
    assert found["targets"] == list(opened(path).manifest.derivation.backend.targets)


@pytest.mark.large
@pytest.mark.parametrize("version", ["2.6.0", "2.13.0"])
def test_the_cpu_torch_imports_from_a_moved_export(moved, version):
    assert probed(*moved(f"py3-torch@{version}"), "cpu")["version"].startswith(version)


@pytest.mark.large
@pytest.mark.parametrize("version", ["2.6.0", "2.13.0"])
def test_one_export_holds_the_cpu_and_the_cuda_torch(moved, version):
    tree, host = moved(f"py3-torch@{version}", f"py3-torch-cuda@{version}")
    for backend in ("cpu", "cuda"):
        assert probed(tree, host, backend)["version"].startswith(version)


@pytest.mark.large
def test_a_cpp_program_finds_torch_with_cmake(own_store, moved):
    tree, host = moved("torch-app")
    assert host(tree / "bin/torch-app") == "27"
    assert output_of(own_store.path("torch-app") / "bin/torch-app") == "27"


@pytest.mark.large
def test_hipcc_and_hiprtc_compile_from_a_moved_export(moved):
    tree, host = moved("hipcc")
    sources, gpu = Path(BUILT_IN, "rocm"), b"amdgcn-amd-amdhsa--gfx942"
    assert "clang version" in host(tree / "bin/hipcc", "--version")
    scratch = {"HOME": host.folder}
    host(tree / "bin/hipcc", "--offload-arch=gfx942", sources / "kernel.hip", "-o", "k", **scratch)
    assert gpu in (host.folder / "k").read_bytes()
    words = ["-D__HIP_PLATFORM_AMD__", sources / "hiprtc.cpp", "-lhiprtc", "-o", "rtc"]
    host(tree / "bin/g++", *words, **scratch)
    host("sh", "-c", '"$0" ./rtc >code', tree / "bin/store-exec", **scratch)
    assert gpu in (host.folder / "code").read_bytes()


@pytest.mark.hours
def test_the_stack_imports_each_backend_from_a_moved_export(moved):
    tree, host = moved("torch-stack")
    for backend in ("cpu", "cuda", "rocm"):
        assert probed(tree, host, backend)["version"].startswith("2.6.0")


@pytest.mark.parametrize(
    "name",
    [
        *(pytest.param(name, marks=pytest.mark.large) for name in EXTENSIONS),
        *(pytest.param(f"{name}-cuda", marks=pytest.mark.large) for name in EXTENSIONS),
        *(pytest.param(f"{name}-rocm", marks=pytest.mark.hours) for name in EXTENSIONS),
    ],
)
def test_an_extension_agrees_with_plain_torch_from_a_moved_export(moved, name):
    tree, host = moved(f"py3-torch-{name}")
    extension, _, backend = name.partition("-")
    host.run(tree / "bin/python3", f"{BUILT_IN}/templates/torch-extension/{extension}.py")
    libraries = list(tree.glob(f"lib/python3*/site-packages/torch_{extension}/*.so"))
    section = {"": b".text", "cuda": b".nv_fatbin", "rocm": b".hip_fatbin"}[backend]
    assert any(section in library.read_bytes() for library in libraries)
