"""A path links only to what it uses, and commands still reach its whole closure."""

import os
import shutil

import pytest

from store.base.disk import remove_tree
from store.objects.store_path import closure_of
from tests.support.damage import overwrite
from tests.support.driver import opened, output_of

PROGRAM = "mkdir $out/bin; printf '#!/bin/sh\\necho {0}\\n' >$out/bin/{0}; chmod +x $out/bin/{0}"
CHAIN = [f"link{number}" for number in range(4)]


@pytest.fixture
def chain(store):
    for number, name in enumerate(CHAIN):
        store.recipe(name, PROGRAM.format(name), requires=CHAIN[:number][-1:])
    return opened(store.realise(CHAIN[-1]))


def linked(location):
    return sorted(os.listdir(f"{location}/.store/deps"))


def test_a_path_does_not_grow_with_its_closure(chain):
    assert linked(chain.location) == ["link2"]
    assert [used.name for used in chain.manifest.built_against if "link" in used.name] == ["link2"]
    assert [path.name for path in closure_of([chain])] == CHAIN


def test_it_links_to_what_its_files_name_and_its_programs_need(store):
    names = ["by-site", "by-text", "by-line", "by-variable", "unused"]
    for name in names:
        toml = 'environment.WHERE = "$prefix"' * (name == "by-variable")
        store.recipe(name, PROGRAM.format(name).replace("echo", "echo $WHERE"), toml=toml)
    store.recipe("between", requires=names)
    script = """
        mkdir $out/bin; cd $out
        echo $(dirname $(ls -d /store/pkg/by-site/*/bin)) >site
        echo ../.store/deps/by-text/bin >text
        echo '#!/usr/bin/by-line' >bin/script; chmod +x bin/script
    """
    store.recipe("user", script, requires=["between"])
    user = store.realise("user")
    assert linked(user) == sorted({"between", *names} - {"unused"})
    assert output_of(user / "bin/script") == f"{user}/.store/deps/by-variable by-line"


def test_what_is_reached_through_a_link_finds_its_own_dependencies(store, chain):
    script = "mkdir $out/bin; echo '#!/usr/bin/link0' >$out/bin/tool; chmod +x $out/bin/tool"
    store.recipe("has-tool", script, requires=["link0"])
    script = "mkdir $out/bin; ln -s $HAS_TOOL_ROOT/bin/tool $out/bin"
    store.recipe("shows-tool", script, requires=["has-tool"])
    assert output_of(store.realise("shows-tool") / "bin/tool") == "link0"


def test_the_whole_closure_is_pulled_kept_and_set_up(store, chain, empty_store, tmp_path):
    cache, key = tmp_path / "cache", tmp_path / "key"
    store("keygen", key)
    store("push", CHAIN[-1], "--to", cache, "--key", key)
    empty_store("pull", CHAIN[-1], "--from", cache, "--trust", f"{key}.pub")
    empty_store("root", "add", CHAIN[-1])
    empty_store("gc", "--older-than", "0s")
    empty_store("export", CHAIN[-1], "--to", tmp_path / "first")
    top = (tmp_path / "first").rename(tmp_path / "moved") / chain.path
    scripts = {
        "sh": f". {top}/etc/profile.d/init.sh",
        "tcsh": f"source {top}/etc/profile.d/init.csh",
    }
    for shell, line in scripts.items():
        found = output_of(shell, "-c", f"{line}\nprintenv PATH", env={"PATH": "/usr/bin"})
        assert [folder.split("/")[-3] for folder in found.split(":")[:-1]] == CHAIN[::-1]
        given = {"PATH": "/usr/bin", "LINK2_ROOT": "/mine", "LINK3_ROOT": "/mine"}
        found = output_of(shell, "-c", f"{line}\nprintenv PATH", env=given)
        assert [folder.split("/")[-3][-1] for folder in found.split(":")[:-1]] == list("310")


def test_a_dependency_is_relinked_when_its_area_has_gone(store, chain, new_store, tmp_path):
    area, copy, own = tmp_path / "area", tmp_path / "copy", new_store("shell")
    for folder in (area, copy):
        store("publish", "link0", "--to", folder)
    top = own.realise(CHAIN[-1], "--reference", area)
    shutil.move(area, tmp_path / "gone")
    own("realise", CHAIN[-1], "--reference", copy)
    below = top / ".store/deps/link2/.store/deps/link1/.store/deps/link0"
    assert output_of(below / "bin/link0") == "link0"


def test_verify_and_gc_look_through_an_area(store, chain, new_store, tmp_path):
    area, own = tmp_path / "area", new_store("shell", "link0")
    store("publish", "link2", "--to", area)
    own.env["STORE_REFERENCES"] = str(area)
    own("run", "link3", "--", "true")
    own("root", "add", "link3")
    own("gc", "--older-than", "0s")
    (program,) = own.root.glob(".store/views/*/.store/../bin/link0")
    assert (own.root / opened(store.path("link0")).path).exists() and program.exists()
    overwrite(next(area.glob("*/*/link1/*/bin/link1")), b"edited")
    assert "/link1/" in own("verify", "link3", code=1).stdout
    remove_tree(str(next(area.glob("*/*/link0"))))
    assert "/link0/" in own("verify", "link3", code=1).stdout


def test_a_release_keeps_all_the_copies_that_it_links_to(store, chain, tmp_path):
    area, baseline = tmp_path / "area", tmp_path / "baseline"
    store.recipe("beside", PROGRAM.format("beside"), requires=["link1"])
    store.recipe("unrelated", "touch $out/unrelated")
    store("publish", "unrelated", "--to", baseline)
    store("publish", "link2", "--to", area, "--view", "old", "--reference", baseline)
    store("publish", "beside", "--to", baseline)
    store("publish", "link2", "beside", "--to", area, "--view", "new", "--reference", baseline)
    assert not list(area.glob("*/*/beside"))
    store("retire", "old", "--from", area)
    assert len(closure_of([opened(next(area.glob("*/*/link2/*")))])) == 3
    assert next(area.glob("*/*/link0/*/bin/link0")).exists()
