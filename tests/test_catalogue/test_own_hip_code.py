"""A user's HIP code builds against the stack, in a recipe and from an export, and launches."""

import shutil
from pathlib import Path

import pytest

from tests.test_catalogue.rocm import SCRIPTS, WARPS

HERE = Path(__file__).parent
WAYS = ("language", "package", "config")


def launched(host, tree, target, *command):
    log = host.folder / f"{target}.log"
    log.unlink(missing_ok=True)
    host.run(tree / "bin/model-gpu", target, *command, MODEL_GPU_LOG=log, HOME=host.folder)
    return log.read_text()


@pytest.mark.large
@pytest.mark.parametrize("way", WAYS)
def test_a_recipe_finds_hip_with_cmake(own_store, tmp_path, way):
    shutil.copytree(HERE / "recipes/own-hip", own_store.recipes / "own-hip")
    for target in WARPS:
        own_store.env["MODEL_GPU_LOG"] = str(log := tmp_path / target)
        choice = f"--set=own-hip.way={way}"
        own_store("run", "own-hip", choice, "--model-gpu", target, "--", "own-hip")
        assert "count_up" in log.read_text()


@pytest.mark.large
def test_cmake_finds_hip_in_a_moved_export(moved):
    tree, host = moved("hipcc", "cmake", "ninja", "model-gpu")
    script = '. "$1/init.sh"; shift; cmake -G Ninja "$@" && cmake --build "$4"'
    for way in WAYS:
        words = ["-S", HERE / "recipes/own-hip/src", "-B", host.folder / way, f"-DWAY={way}"]
        words += [] if way == "language" else ["-DCMAKE_CXX_COMPILER=hipcc"]
        host.run("bash", "-c", script, "bash", tree, *words)
        for target in WARPS:
            program = (tree / "bin/store-exec", host.folder / way / "own-hip")
            assert "count_up" in launched(host, tree, target, *program)


@pytest.mark.hours
def test_torch_compiles_and_loads_an_extension_in_a_moved_export(moved):
    tree, host = moved("py3-torch-rocm", "rocm", "ninja", "model-gpu")
    # torch writes its own directories into shell commands without quotes.
    tree = tree.rename(host.folder.with_name("plain"))
    command = ("python3", SCRIPTS / "load_extension.py", host.folder)
    assert "add_one" in launched(host, tree, "gfx942", *command)
