"""The platform for aarch64, on such a machine or under qemu-user."""

import subprocess

import pytest

from derivations.catalogue import Catalogue
from derivations.derivation import closure
from derivations.plan.plan_builds import plan
from derivations.recipes.cpu_architectures import PROCESSORS
from store.base.elf import read_elf
from store.errors import StoreError
from store.objects.launch.elf_stub import stub
from store.stage.cpu_emulation_check import require_processor
from tests.support.driver import output_of

ARM = "deb13_aarch64_gcc14"


def runs_arm(folder):
    (probe := folder / "probe").write_bytes(stub("exit 0", "aarch64"))
    probe.chmod(0o755)
    try:
        return subprocess.run([probe]).returncode == 0
    except OSError:
        return False


@pytest.fixture
def arm(own_store, tmp_path):
    if not runs_arm(tmp_path):
        pytest.skip("takes an aarch64 machine, or qemu-user-static")
    return own_store


def test_a_build_for_a_processor_that_cannot_run_here_is_refused(tmp_path):
    if runs_arm(tmp_path):
        pytest.skip("this machine runs aarch64 programs")
    with pytest.raises(StoreError, match="is for aarch64, which this") as caught:
        require_processor(Catalogue().platform(ARM), str(tmp_path))
    assert "qemu-user-static" in caught.value.hint


@pytest.mark.large
def test_an_aarch64_program_finds_its_library_in_a_moved_export(arm, moved):
    project = "project(answer C)\nadd_library(answer SHARED answer.c)\ninstall(TARGETS answer)"
    files = {
        "answer.c": "int answer() { return 42; }",
        "CMakeLists.txt": f"cmake_minimum_required(VERSION 3.20)\n{project}",
    }
    arm.recipe("libanswer", files=files, toml='build.system = "cmake"')
    source = """
        #include <stdio.h>
        int answer();
        int main(int count, char **words) { printf("%d %s", answer(), words[count - 1]); }
    """
    script = "mkdir -p $out/bin; gcc main.c -lanswer -o $out/bin/answer"
    arm.recipe("answer", script, files={"main.c": source}, tools=["gcc"], requires=["libanswer"])
    path = arm.realise("answer", "--platform", ARM)
    assert read_elf(f"{path}/bin/.answer-real", PROCESSORS["aarch64"].elf_machine).is_program
    assert output_of(path / "bin/answer", "a b") == "42 a b"
    tree, host = moved("answer", platform=ARM)
    assert host(tree / "bin/answer", "a b") == "42 a b"


@pytest.mark.large
def test_the_aarch64_python_imports_torch_in_a_moved_export(arm, moved):
    tree, host = moved("py3-torch", platform=ARM)
    code = "import os, torch; a = torch.ones(3, 3); print(os.uname().machine, int((a @ a).sum()))"
    assert host.run(tree / "bin/python3", "-c", code).stdout == "aarch64 27\n"


def test_the_aarch64_lock_files_fit_their_recipes():
    names = ["cmake", "gcc", "make", "ninja", "py3-torch"]
    files = [pin.file for step in closure(plan(Catalogue(), names, ARM)) for pin in step.pins]
    assert {file.rpartition("_")[2] for file in files} == {"arm64.deb", "all.deb"}


@pytest.mark.large
def test_its_paths_are_pulled_verified_and_published_with_no_emulator(
    own_store, empty_store, tmp_path
):
    if runs_arm(tmp_path):
        pytest.skip("this machine runs aarch64 programs")
    # This import runs nothing.
    name, cache = ("gcc-runtime", "--platform", ARM), f"file://{tmp_path}/cache"
    own_store("keygen", key := tmp_path / "site")
    own_store("realise", *name)
    own_store("push", *name, "--to", cache, "--key", key)
    empty_store("pull", *name, "--from", cache, "--trust", f"{key}.pub")
    empty_store("verify")
    empty_store("publish", *name, "--to", area := tmp_path / "area")
    empty_store("verify", area)
    (loader,) = area.glob(f"{ARM}/*/gcc-runtime/*/{Catalogue().platform(ARM).loader}")
    assert read_elf(str(loader), PROCESSORS["aarch64"].elf_machine)
