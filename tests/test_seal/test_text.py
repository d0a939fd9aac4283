"""Links, interpreter lines, configuration files, sites and bytecode."""

import os
import shutil

import pytest

from store.objects.embedded_prefixes import sandbox_prefix
from tests.support.driver import opened, output_of


def test_absolute_links_become_relative_and_declared_ones_stay(store):
    store.recipe("target", "mkdir $out/share; echo data >$out/share/target")
    script = """
        ln -s $TARGET_ROOT/share/target $out/by-root
        ln -s /usr/share/target $out/by-prefix
        ln -s $out/by-root $out/own
        ln -s '$(DRIVER:-/dev/null)' $out/variant
    """
    store.recipe("pointer", script, requires=["target"], toml='seal.keep-links = ["variant"]')
    path = store.realise("pointer")
    assert {name: os.readlink(path / name) for name in os.listdir(path) if name != ".store"} == {
        "by-root": ".store/deps/target/share/target",
        "by-prefix": ".store/deps/target/share/target",
        "own": "by-root",
        "variant": "$(DRIVER:-/dev/null)",
    }
    assert (path / "own").read_text() == "data\n"


def test_the_prefix_is_found_by_content(store):
    script = """
        mkdir -p $out/lib/pkgconfig $out/lib/cmake $out/share
        for file in lib/pkgconfig/a.pc lib/cmake/a.cmake share/a.lua share/plain; do
            echo "at $out/lib." >$out/$file
        done
    """
    store.recipe("mentions", script)
    path = store.realise("mentions")
    assert (path / "lib/pkgconfig/a.pc").read_text() == "at ${pcfiledir}/../../lib.\n"
    assert (path / "lib/cmake/a.cmake").read_text() == "at ${CMAKE_CURRENT_LIST_DIR}/../../lib.\n"
    for name in ("share/a.lua", "share/plain"):
        assert (path / name).read_text() == f"at {path}/lib.\n"
    store.recipe("rereads", "wc -c <$MENTIONS_ROOT/share/plain >$out/size", requires=["mentions"])
    expected = len(f"at {sandbox_prefix('mentions')}/lib.\n")
    assert int((store.realise("rereads") / "size").read_text()) == expected


def test_a_root_too_long_for_a_site_in_a_binary_is_refused(store, new_store, tmp_path):
    store.recipe("cramped", "printf '%s\\0' $out >$out/string")
    path = store.realise("cramped")
    assert (path / "string").read_bytes() == bytes(path).ljust(256, b"/") + b"\0"
    long = new_store("shell", folder=tmp_path / ("x" * 200))
    message = long("realise", "cramped", code=1).stderr
    assert "string has room for a prefix of 256 bytes" in message
    assert f"has {len(str(long.path('cramped')))}" in message
    assert not long.path("cramped").exists()


@pytest.fixture
def scripts(store):
    files = {
        "by-env": "#!/usr/bin/env python3\n'''Doc.'''\nfrom __future__ import annotations\n"
        "import sys, own\nprint(sys.version_info[:2], own.NAME, __doc__, sys.argv[1:])",
        "flagged": "#!/usr/bin/python3 -O\n# coding: latin-1\nprint(__debug__, len('é'))",
        "other": "#!/usr/bin/repeat -n\n",
        "own.py": "NAME = 'own'",
        "repeat": '#!/bin/sh\necho "$1 $3"',
    }
    script = """
        mkdir -p $out/bin $out/$site_packages
        cp by-env flagged other repeat $out/bin
        cp own.py $out/$site_packages
        printf '#!%s/bin/bash -e\\necho $-' $SHELL_ROOT | install /dev/stdin $out/bin/shell
    """
    store.recipe("scripts", script, files=files, requires=["python3"])
    return store.realise("scripts")


@pytest.mark.parametrize("length", [130, 270])
def test_scripts_run_under_a_long_root_with_a_space(store, scripts, tmp_path, length):
    root = tmp_path / "a b"
    while len(str(root)) < length:
        root /= "x" * 20
    moved = root / scripts.relative_to(store.root)
    shutil.copytree(scripts, moved, symlinks=True)
    for name in ("python3", "gcc-runtime"):
        (moved.parent.parent / name).symlink_to(store.path(name).parent)
    assert output_of(moved / "bin/by-env", "x y") == "(3, 12) own Doc. ['x y']"
    # As root, -O would write its own bytecode into the Python that other tests verify.
    assert output_of(moved / "bin/flagged", env={"PYTHONDONTWRITEBYTECODE": "1"}) == "False 2"
    assert output_of(moved / "bin/other", "word") == "-n word"
    assert "e" in output_of(moved / "bin/shell")
    for script in (moved / "bin").iterdir():
        # An old kernel reads 127 bytes. It need not see the comment that ends the line.
        assert len(script.read_bytes().partition(b"\n")[0].partition(b" #")[0]) <= 127


def test_a_script_runs_through_a_link_a_view_and_a_build(store, scripts, tmp_path):
    (tmp_path / "alias").symlink_to(scripts / "bin/by-env")
    expected = "(3, 12) own Doc. []"
    assert output_of("./alias", cwd=tmp_path) == expected
    assert store("run", "scripts", "--", "by-env").stdout.strip() == expected
    store.recipe("calls", "by-env >$out/a; $SCRIPTS_ROOT/bin/by-env >$out/b", tools=["scripts"])
    assert {(store.realise("calls") / n).read_text().strip() for n in "ab"} == {expected}


def test_bytecode_from_a_random_folder_is_the_same_twice_and_is_used(store):
    digests = set()
    for attempt in (1, 2):
        script = f"""
            cd $(mktemp -d) # {attempt}
            echo 'def f(): return {{"a", "b"}}' >module.py
            python3 -m compileall -q $PWD
            mkdir -p $out/$site_packages
            cp -r . $out/$site_packages
        """
        store.recipe("compiled", script, requires=["python3"])
        digests.add(opened(store.realise("compiled")).manifest.content)
    assert len(digests) == 1
    trace = store("run", "compiled", "--", "python3", "-v", "-c", "import module").stderr
    assert any("code object from" in line and "/module." in line for line in trace.splitlines())
    assert "created '" not in trace


def test_locked_folders_and_odd_modes_and_names_are_normalised(store):
    script = """
        mkdir -p $out/locked/inner /build/src/locked/inner
        echo text >$out/locked/inner/file
        install -m 4750 /dev/null $out/program
        touch $out/$'odd\\n\\xff' $out/A.h $out/a.h
        chmod 0 $out/locked/inner/file $out/locked/inner /build/src/locked/inner
        chmod 555 $out/locked /build/src/locked
    """
    store.recipe("modes", script)
    path = store.realise("modes")
    modes = {name: (path / name).stat().st_mode & 0o7777 for name in opened(path).tree}
    assert modes == {
        **dict.fromkeys(["locked", "locked/inner", "program"], 0o555),
        **dict.fromkeys(["locked/inner/file", "odd\n\udcff", "A.h", "a.h"], 0o444),
    }


def test_the_order_of_declared_links_changes_nothing(empty_store, tmp_path):
    keys = ['"z/x" = "t"', '"z/y" = "t"', '"m/" = "z/*"', '"a/" = "m/*"']
    for number, order in enumerate((keys, keys[::-1], [keys[n] for n in (0, 2, 3, 1)])):
        toml = 'bare = true\nseal.keep-links = ["*"]\n[links]\n' + "\n".join(order)
        empty_store.recipe(f"links{number}", toml=toml)
        assert sorted(os.listdir(empty_store.realise(f"links{number}") / "a")) == ["x", "y"]
    empty_store.recipe("aimless", toml="links.a = []")
    assert "the link a has no target" in empty_store("path", "aimless", code=2).stderr
