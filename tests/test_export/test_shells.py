"""The init scripts in real shells."""

import json

import pytest

from tests.support.exports import AWKWARD

SITE = "lib/python3.12/site-packages"
SHELLS = {"dash": "-eu", "bash": "-eu", "zsh": "-feu", "tcsh": "-f"}


def after(host, shell, folder, commands, **variables):
    """Runs `commands` in a shell that has read the init script in `folder`."""
    start = "source $FOLDER:q/init.csh" if shell == "tcsh" else '. "$FOLDER/init.sh"'
    (host.folder / "script").write_text("\n".join([start, *commands, ""]))
    return host(shell, SHELLS[shell], "script", FOLDER=folder, **variables).splitlines()


@pytest.mark.parametrize("shell", SHELLS)
def test_init_chooses_the_backend_and_keeps_text_as_it_is(host, stack, shell):
    host.nvidia("9.0")
    names = ["CALC_TEXT", "CALC_PATH", "PYTHON3PATH", "CMAKE_PREFIX_PATH"]
    commands = ["calcrun", *(f"printenv {name}" for name in names)]
    said, text, path, python, prefixes = after(host, shell, stack, commands, CALC_PATH="/mine")
    assert said == "cuda cuda"
    assert text == f"{AWKWARD} `g` \\ cuda"
    assert path == f"{stack}/.store/cuda/lib:/mine"
    assert python == f"{stack}/{SITE}/scram_cuda:{stack}/{SITE}"
    # An empty item would be the working directory.
    assert all(prefixes.split(":"))


@pytest.mark.parametrize("shell", SHELLS)
def test_init_can_be_read_by_a_relative_name_and_through_a_link(host, stack, shell):
    (host.folder / "current").symlink_to(stack)
    assert after(host, shell, "./current", ["cd /", "calcrun"]) == ["cpu cpu"]


@pytest.mark.parametrize("shell", SHELLS)
def test_init_moves_the_kernel_caches(host, stack, shell):
    job = host.folder / "a job"
    said = after(host, shell, stack, ["printenv CALC_CACHE"], STORE_KERNEL_CACHE=job)
    assert said == [f"{job}/CALC_CACHE"] and (job / "CALC_CACHE").is_dir()


def test_reading_init_twice_adds_nothing(host, stack):
    first, second = after(host, "dash", stack, ["echo $PATH", '. "$FOLDER/init.sh"', "echo $PATH"])
    assert first == second


@pytest.mark.parametrize("shell", SHELLS)
def test_a_package_has_the_init_scripts_that_cms_expects(host, stack, shell):
    (own,) = stack.glob("el8*/external/calc-rocm/*")
    (runtime,) = stack.glob("el8*/external/gcc-runtime/*")
    names = ["CALC_ROCM_ROOT", "CALC_ROCM_VERSION", "CALC_ROCM_CATEGORY", "GCC_RUNTIME_ROOT"]
    commands = [*(f'/bin/echo "${name}"' for name in names), "calcrun", "printenv PYTHON3PATH"]
    said = after(host, shell, own / "etc/profile.d", commands)
    assert said == [str(own), own.name, "external", str(runtime), "rocm rocm", f"{own}/{SITE}"]


def test_a_dependency_whose_root_is_set_is_skipped_and_no_root_is_exported(host, stack):
    (folder,) = stack.glob("el8*/external/calc/*/etc/profile.d")
    commands = ["echo $GCC_RUNTIME_ROOT", "printenv CALC_ROOT || echo unexported"]
    assert after(host, "bash", folder, commands, GCC_RUNTIME_ROOT="/x") == ["/x", "unexported"]


LINES = "a\ntouch ran\nendif\nfi\n\n# b\\\n'\ntouch ran\n"


@pytest.mark.parametrize("shell", SHELLS)
def test_a_line_end_in_a_value_stays_text(host, store, tmp_path, shell):
    text = json.dumps(LINES)
    store.recipe("lines", "true", toml=f"environment = {{ TEXT = {text}, ITEMS = [{text}] }}")
    store.recipe("over-lines", "true", requires=["lines"])
    warned = store("export", "over-lines", "--to", tree := tmp_path / "tree").stderr
    assert "tool file of lines goes without ITEMS, TEXT" in warned
    assert "touch" not in next(tree.glob("el8*/*/lines/*/etc/scram.d/*")).read_text()
    (profile,) = tree.glob("el8*/*/over-lines/*/etc/profile.d")
    commands = ["printenv TEXT", "printenv ITEMS", "echo end"]
    for folder in (tree, profile):
        assert after(host, shell, folder, commands) == f"{LINES}\n{LINES}\nend".splitlines()
    # Here the shell passes over the lines that hold the value.
    assert after(host, shell, profile, ["printenv TEXT"], LINES_ROOT="/x", TEXT="mine") == ["mine"]
    assert not (host.folder / "ran").exists()
