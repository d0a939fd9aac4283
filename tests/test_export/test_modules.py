"""The module files, in real Lmod and in real Environment Modules."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support.driver import write_files
from tests.support.exports import AWKWARD, export_to

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
# .ci/system-packages puts it there.
MODULECMD = CACHE / "store-tests/environment-modules/usr/lib/x86_64-linux-gnu/modulecmd.tcl"
INIT = {
    "lmod": ". /usr/share/lmod/lmod/init/bash",
    "tcl": f'module() {{ eval "$(tclsh "{MODULECMD}" bash "$@")"; }}',
}
SUFFIX = {"lmod": ".lua", "tcl": ""}
pytestmark = pytest.mark.parametrize("tool", INIT)


@pytest.fixture(scope="module")
def other(calc, tmp_path_factory):
    return export_to(calc, tmp_path_factory.mktemp("other") / "tree", "calc")


def shell(host, tool, script, **variables):
    script = f"{INIT[tool]}\n{script}"
    return host("bash", "-c", script, HOME=host.folder, **variables).splitlines()


def test_unloading_gives_back_what_the_user_had(host, stack, tool):
    host.amd(90402)
    (host.folder / "tree").symlink_to(stack)
    script = """
        module use "$PWD/tree/modulefiles"; before=$PATH
        module load calc-stack; calcrun; echo "$CALC_TEXT"; echo "$CALC_CACHE"
        unset STORE_KERNEL_CACHE; STORE_BACKEND=cpu module unload calc-stack
        [ "$PATH" = "$before" ] && echo "$CALC_TEXT $CALC_PATH $CALC_CACHE."
        printenv LD_LIBRARY_PATH CALC_ROOT STORE_MODULE STORE_MODULE_TOP; true
    """
    job, mine = host.folder / "job", {"CALC_TEXT": "mine", "CALC_PATH": "/mine"}
    said = shell(host, tool, script, STORE_KERNEL_CACHE=job, **mine)
    assert said == ["rocm rocm", "mine", f"{job}/CALC_CACHE", "mine /mine ."]
    said = shell(host, tool, script.replace("STORE_MODULE_TOP", "STORE_DEFAULT_CALC_TEXT"))
    assert said == ["rocm rocm", f"{AWKWARD} `g` \\ rocm", "", "  ."]


def test_a_link_in_a_sites_own_tree_loads_and_a_copy_says_why_not(host, other, tool):
    file = other / f"modulefiles/calc/1.0{SUFFIX[tool]}"
    (site := host.folder / "site/physics").mkdir(parents=True)
    (site / f"linked{SUFFIX[tool]}").symlink_to(file)
    shutil.copy(file, site / f"copied{SUFFIX[tool]}")
    script = """
        module use "$PWD/site"; module avail >/dev/null 2>&1
        module show physics/linked 2>&1 | grep -c CALC_PATH
        module load physics/linked; calcrun; module purge
        module load physics/copied 2>&1 | tr -d ' \\n' | grep -o isacopy | head -n 1
    """
    assert shell(host, tool, script) == ["1", "cpu cpu", "isacopy"]


def test_two_views_conflict(host, stack, other, tool):
    (host.folder / "tree").symlink_to(stack)
    script = """
        module use "$PWD/tree/modulefiles" "$OTHER/modulefiles"
        module load calc-stack; before=$PATH
        module load calc 2>said || { [ "$PATH" = "$before" ] && echo refused; }
        grep -q calc-stack said && module swap calc-stack calc 2>/dev/null; command -v calcrun
    """
    assert shell(host, tool, script, OTHER=other) == ["refused", f"{other}/bin/calcrun"]


@pytest.mark.parametrize(
    ("name", "version", "module"),
    [
        ("local", "2.1+cpu", "local/2.1_cpu"),
        ("early", "1~rc1", "early/1_rc1"),
        ("g+k++", "3", "g_k++/3"),
    ],
)
def test_signs_that_mark_a_variant_do_not_keep_a_module_from_loading(
    host, empty_store, tmp_path, tool, name, version, module
):
    source = write_files(tmp_path / "source", {"bin/hello": "#!/bin/sh\necho hello"})
    path = empty_store("add", source, "--name", name, "--version", version).stdout.strip()
    empty_store("export", path, "--to", host.folder / "tree")
    names = [module, module.partition("/")[0]] + ([f"{name}/{version}"] if tool == "lmod" else [])
    loads = [f"module load {n}; hello; module unload {n}; printenv STORE_MODULE" for n in names]
    script = "\n".join(['module use "$PWD/tree/modulefiles"', *loads, "true"])
    assert shell(host, tool, script) == ["hello"] * len(names)


def test_a_line_end_in_a_value_runs_nothing_and_is_told_of(host, store, tool):
    toml = r"""environment = { LINES = "a\ntouch ran\n", ITEMS = ["b\ntouch ran"], PLAIN = "c" }"""
    store.recipe("module-lines", "true", toml=toml)
    export_to(store, host.folder / "tree", "module-lines")
    script = f"""{INIT[tool]}
        module use "$PWD/tree/modulefiles"; module load module-lines
        printenv LINES ITEMS PLAIN; module unload module-lines
    """
    done = host.run("bash", "-c", script, HOME=host.folder)
    assert done.stdout == "c\n" and not (host.folder / "ran").exists()
    assert "LINES is not set" in done.stderr and "ITEMS is not set" in done.stderr
