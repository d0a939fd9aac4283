"""ROCm and its torch on the modelled GPU, where kernels launch and no instruction runs."""

import re
import socket
from pathlib import Path

import pytest

from derivations.catalogue import BUILT_IN
from tests.support.exports import Host
from tests.test_catalogue.rocm import SCRIPTS, on_model

TYPES = ("float32", "float16", "bfloat16")
CALLS = """
    mkdir $out/bin
    g++ -D__HIP_PLATFORM_AMD__ call.cpp -l{library} -lamdhip64 -lmodel-gpu -o $out/bin/{name}-call
"""
# These need MIOpen's cures: no assembly kernels, and rocRAND's header.
MIOPEN_STEPS = ("conv", "dropout")


def caller(store, name, library):
    """A recipe for the program that the library's own check runs."""
    sources = (f"{name}/call.cpp", "templates/rocm-library/call.h")
    files = {Path(source).name: Path(BUILT_IN, source).read_text() for source in sources}
    script, needs = CALLS.format(name=name, library=library), [name, "model-gpu"]
    store.recipe(f"{name}-call", script, files=files, requires=needs, tools=["gcc"])
    return f"{name}-call"


@pytest.mark.large
@pytest.mark.parametrize("way", ["run", "store path", "published view"])
def test_miopens_cures_need_no_variable(own_store, tmp_path, way):
    name, host = caller(own_store, "miopen", "MIOpen"), Host(tmp_path / "host", hidden="/mnt")
    if way == "run":
        own_store.env["HOME"] = str(host.folder)
        own_store("run", name, "--model-gpu", "gfx942", "--", name, *MIOPEN_STEPS)
    elif way == "store path":
        path = own_store.realise(name)
        on_model(path / ".store/deps/model-gpu", host, path / "bin" / name, *MIOPEN_STEPS)
    else:
        own_store("publish", name, "--to", area := tmp_path / "area", "--view", "calls")
        host = Host(tmp_path / "client", hidden=own_store.root)
        on_model(area / "views/calls", host, name, *MIOPEN_STEPS)


@pytest.mark.large
def test_miopen_trains_in_three_types_from_a_moved_export(own_store, moved):
    tree, host = moved(name := caller(own_store, "miopen", "MIOpen"), "model-gpu")
    # torch gives MIOpen no batch norm and no LSTM in bfloat16.
    steps = "fp32 conv norm lstm fp16 conv norm lstm bf16 conv"
    on_model(tree, host, name, *steps.split())


@pytest.mark.large
def test_miopen_leaves_the_caches_of_a_real_gpu_alone(own_store, moved):
    tree, host = moved(name := caller(own_store, "miopen", "MIOpen"), "model-gpu")
    on_model(tree, host, name, "conv", MIOPEN_USER_DB_PATH=host.folder / "real")
    own = host.folder / ".cache/model-gpu/gfx942"
    written = [path for path in host.folder.rglob("*") if path.is_file()]
    assert [path for path in written if own not in path.parents] == []
    assert {"MIOPEN_USER_DB_PATH", "MIOPEN_CUSTOM_CACHE_DIR", "AMD_COMGR_CACHE_DIR"} <= {
        path.relative_to(own).parts[0] for path in written
    }


@pytest.mark.large
def test_an_rccl_group_of_one_starts_from_a_moved_export(own_store, moved):
    name = caller(own_store, "rccl", "rccl")
    on_model(*moved(name, "model-gpu"), name)


@pytest.mark.large
def test_triton_compiles_and_launches_from_a_moved_export(moved):
    script = Path(BUILT_IN, "py3-triton-rocm/launch.py")
    printed = on_model(*moved("py3-triton-rocm", "model-gpu"), "python3", script)
    assert printed == "launched softened on gfx942\n"


@pytest.mark.hours
def test_the_self_test_launches_each_case_from_a_moved_export(moved):
    report = on_model(*moved("py3-torch-rocm", "model-gpu"), "torch-self-test")
    print(report)
    row = r"^(\S+) +(\w+) +ok +launched [1-9]\d* kernels forward and [1-9]\d* backward$"
    networks = ("convolution", "lstm-dropout", "transformer", "torchscript")
    others = ("fft", "solve", "sparse", "run-time-kernels", "torch.compile")
    wanted = {(n, t) for n in networks for t in TYPES} | {(name, "float32") for name in others}
    assert wanted <= set(re.findall(row, report, re.MULTILINE))


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("py3-torch", marks=pytest.mark.large),
        pytest.param("py3-torch-rocm", marks=pytest.mark.hours),
    ],
)
def test_torchrun_trains_with_two_processes_over_gloo(moved, name):
    tree, host = moved(name)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    done = host.run(tree / "bin/torchrun", *words, SCRIPTS / "parallel.py", GLOO_SOCKET_IFNAME="lo")
    assert re.findall("bias .*", done.stdout) == ["bias 0.50"] * 2


@pytest.mark.hours
def test_torch_starts_an_rccl_group_of_one(moved):
    printed = on_model(*moved("py3-torch-rocm", "model-gpu"), "python3", SCRIPTS / "rccl.py")
    assert re.search("^launched [1-9]", printed, re.MULTILINE)


@pytest.mark.hours
@pytest.mark.parametrize(
    ("name", "kernel"),
    [("scatter", "segment_csr"), ("cluster", "uniform_sampling"), ("sparse", "spmm_kernel")],
)
def test_an_extension_launches_its_own_kernel(moved, name, kernel):
    tree, host = moved(f"py3-torch-{name}-rocm", "model-gpu")
    log = host.folder / "launched"
    command = ("python3", SCRIPTS / "extensions.py", name, "cuda")
    on_model(tree, host, "/usr/bin/env", f"MODEL_GPU_LOG={log}", *command)
    assert kernel in log.read_text()
