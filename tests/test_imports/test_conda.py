"""A conda import behaves as an environment does. The packages are stand-ins in the real format."""

import json
import os

import pytest

from derivations.recipes.lockfile import Pin, render_lock
from derivations.recipes.recipe import Import
from tests.support.archives import tar_of
from tests.support.driver import output_of
from tests.test_imports.registries import PLACEHOLDER, add_conda, importing, sha256

ACTIVATE = """
export DATA_OLD_CONDA_BACKUP=${DATA-} DATA="$CONDA_PREFIX/share/it's here"
export PLUGINS=$CONDA_PREFIX/lib/a${PLUGINS:+:$PLUGINS} LISTED=$(cat $CONDA_PREFIX/share/low)
export PATH=$CONDA_PREFIX/libexec:$PATH MINE=$HOME/.mine
helper() { :; }
"""


def imported(store, web, name, packages, requires=(), more=""):
    """Writes a recipe and its lock file, which pins just `packages`."""
    importing(store, name, "conda", packages, requires, more)
    files = {package: f"linux-64/{package}-1.0-0.conda" for package in packages}
    pins = [Pin(p, "1.0", file, sha256(web.files[f"/{file}"])) for p, file in files.items()]
    lock = store.recipes / name / f"{name}-1.0.el8_amd64_gcc13.lock"
    lock.write_bytes(render_lock(Import("conda", tuple(packages)), pins))


@pytest.fixture
def lower(mirrored, web):
    add_conda(web, "low", "1.0", {"share/low": "from below"})
    imported(mirrored, web, "below", ["low"])
    return mirrored


def test_activation_reaches_runs_builds_and_moved_exports(lower, web, tmp_path):
    files = {"etc/conda/activate.d/a.sh": ACTIVATE, "share/it's here": "data"}
    files["etc/conda/env_vars.d/a.json"] = json.dumps({"FIXED": f"{PLACEHOLDER}/share/low"})
    add_conda(web, "active", "1.0", files, ["low"])
    imported(lower, web, "activated", ["active"], ["below"])
    said = lower("realise", "activated").stderr
    assert "cannot be stored: MINE" in said and "cannot be stored: helper" in said
    job = 'echo $(cat "$DATA" "$FIXED") $LISTED ${PLUGINS##*/} ${DATA_OLD_CONDA_BACKUP-none}'
    expected = "datafrom below from below a:mine none"
    lower.env["PLUGINS"] = "mine"
    assert lower("run", "activated", "--", "sh", "-c", job).stdout.strip() == expected
    assert "/libexec:" in lower("run", "activated", "--", "printenv", "PATH").stdout
    lower("export", "activated", "--link", "--to", tmp_path / "first")
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    given = {"PLUGINS": "mine", "PATH": os.defpath}
    assert output_of("bash", "-c", f". {moved}/init.sh; {job}", env=given) == expected
    lower.recipe("reader", 'cp "$DATA" $out/data', requires=["activated"])
    assert (lower.realise("reader") / "data").read_text() == "data"
    # Early cutoff keeps them.
    imported(lower, web, "activated", ["active"], ["below"], 'check.script = "true"')
    assert "reused" in lower("realise", "activated").stderr
    assert lower("run", "activated", "--", "printenv", "LISTED").stdout == "from below\n"


def test_post_link_scripts_run_in_order_in_the_one_prefix(lower, web):
    first = "cat $PREFIX/share/low >$PREFIX/share/made; echo Read me >>$PREFIX/.messages.txt"
    second = 'echo "$PKG_NAME $(cat $PREFIX/share/made) $PREFIX/share/low" >$PREFIX/share/list'
    add_conda(web, "zed", "1.0", {"bin/.zed-post-link.sh": first}, ["low"])
    add_conda(web, "app", "1.0", {"bin/.app-post-link.sh": second}, ["zed"])
    imported(lower, web, "linked", ["app", "zed"], ["below"])
    assert "linked: Read me" in lower("realise", "linked").stderr
    path = lower.path("linked")
    assert (path / "share/list").read_text() == f"app from below {path}/share/low\n"
    assert (path / "share/low").read_text() == "from below"
    assert not (path / "bin/bash").is_symlink() and not (path / ".messages.txt").exists()


@pytest.mark.parametrize(
    ("script", "text", "words"),
    [
        ("bin/.odd-post-link.sh", "echo no network >&2; exit 3", "no network"),
        ("bin/.odd-post-link.sh", "set -e; echo more >>$PREFIX/share/low", "share/low"),
        ("bin/.odd-post-link.sh", "sed -i s/from/to/ $PREFIX/share/low", "in one recipe"),
        ("bin/.odd-pre-link.sh", "true", "pre-link"),
        ("etc/conda/activate.d/odd.sh", "exit 1", "activation"),
    ],
)
def test_a_script_that_cannot_do_its_work_is_an_error(lower, web, script, text, words):
    add_conda(web, "odd", "1.0", {script: text}, ["low"])
    imported(lower, web, "odd", ["odd"], ["below"])
    assert words in lower("realise", "odd", code=1).stderr
    assert (lower.path("below") / "share/low").read_text() == "from below"
    imported(lower, web, "odd", ["odd"], ["below"], f'seal.remove = ["{script}"]')
    lower("realise", "odd")


def test_a_placeholder_may_mean_a_file_of_another_import(lower, web):
    tool = f"#!/bin/sh\ntop={PLACEHOLDER}\ncat $top/share/low $top/share/own"
    add_conda(web, "user", "1.0", {"bin/user": tool, "share/own": ", own"}, ["low"])
    imported(lower, web, "using", ["user"], ["below"])
    assert output_of(lower.realise("using") / "bin/user") == "from below, own"
    assert lower("run", "using", "--", "user").stdout == "from below, own"


def test_a_placeholder_may_mean_the_environments_python(mirrored, web):
    files = {"bin/start": f"#!/bin/sh\n{PLACEHOLDER}/bin/python3 -m inner"}
    add_conda(web, "starter", "1.0", files | {"lib/python3.12/site-packages/inner.py": "print(7)"})
    imported(mirrored, web, "starter", ["starter"], ["python3"])
    assert output_of(mirrored.realise("starter") / "bin/start") == "7"
    assert (
        mirrored("run", "starter", "--", "sh", "-c", "start; python3 -m inner").stdout == "7\n7\n"
    )


def test_two_imports_share_a_script_though_only_one_has_its_interpreter(mirrored, web):
    both = ("plain", "with-python")
    script = f"#!/usr/bin/env python3\nprint(open('{PLACEHOLDER}/share/word').read())"
    for name, text in (("common", script), ("other", script.replace("print", "input"))):
        add_conda(web, name, "1.0", {"bin/common": text, "share/word": "shared"})
    imported(mirrored, web, "plain", ["common"])
    imported(mirrored, web, "with-python", ["common"], ["python3"])
    assert mirrored("run", *both, "--", "common").stdout == "shared\n"
    imported(mirrored, web, "plain", ["other"])
    assert "both hold bin/common" in mirrored("run", *both, "--", "true", code=1).stderr


def test_a_lock_file_holds_whichever_openmp_runtime_it_was_solved_with(store):
    importing(store, "plain", "conda", ["_openmp_mutex"], ["gcc-runtime"])
    pin = Pin("_openmp_mutex", "4.5", "linux-64/_openmp_mutex-4.5-20_gnu.conda", "0" * 64)
    lock = store.recipes / "plain/plain-1.0.el8_amd64_gcc13.lock"
    lock.write_bytes(render_lock(Import("conda", (pin.name,)), [pin]))
    code = "basename $(readlink -f $GCC_RUNTIME_ROOT/lib/libgomp.so.1)"
    assert store("run", "plain", "--", "sh", "-c", code).stdout == "libomp.so\n"


def test_a_plugin_that_a_program_below_would_miss_is_named(mirrored, web):
    add_conda(web, "host", "1.0", {"lib/host.bin": f"{PLACEHOLDER}/lib/host/plugins\0"})
    add_conda(web, "plugin", "1.0", {"lib/host/plugins/a": ""}, ["host"])
    imported(mirrored, web, "hosting", ["host"])
    imported(mirrored, web, "plugging", ["plugin"], ["hosting"])
    assert "adds to lib/host/plugins, which hosting" in mirrored("realise", "plugging").stderr


def test_an_old_package_lists_its_placeholders_in_has_prefix(mirrored, web):
    old = "/opt/anaconda1anaconda2anaconda3"
    files = {"share/a b": f"{old}/x", "share/text": f"{old}/y", "share/bin": f"{PLACEHOLDER}/z\0"}
    rows = ['"share/a b"', f"{old} text share/text", f"{PLACEHOLDER} binary share/bin"]
    archive = tar_of(files | {"info/has_prefix": "\n".join(rows)}, "bz2")
    add_conda(web, "aged", "1.0", {}, archive=archive)
    imported(mirrored, web, "aged", ["aged"])
    path = mirrored.realise("aged")
    found = [(path / name).read_text() for name in files]
    assert found == [f"{path}/x", f"{path}/y", f"{str(path).ljust(len(PLACEHOLDER), '/')}/z\0"]


def test_a_second_openmp_runtime_is_refused(mirrored, web):
    add_conda(web, "omp", "1.0", {"lib/libgomp.so.1": "GNU's", "lib/libomp.so": "LLVM's"})
    imported(mirrored, web, "twice", ["omp"])
    assert "OpenMP" in mirrored("realise", "twice", code=1).stderr


def test_removing_a_directory_settles_a_collision_below_it(mirrored, web):
    for name in ("one", "two"):
        add_conda(web, name, "1.0", {"share/notes/word": name, f"share/{name}": ""})
    imported(mirrored, web, "clashing", ["one", "two"])
    assert "both hold share/notes/word" in mirrored("realise", "clashing", code=1).stderr
    imported(mirrored, web, "clashing", ["one", "two"], more='seal.remove = ["share/notes"]')
    share = mirrored.realise("clashing") / "share"
    assert (share / "one").exists() and not (share / "notes").exists()
