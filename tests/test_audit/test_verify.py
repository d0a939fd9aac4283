"""Damage a store, or a copy of it, and see what verify says."""

import shutil
import subprocess

import pytest

from store.api import Request
from store.build.add_directory import add_tree
from store.errors import StoreError
from store.verify.find_damage import verify
from tests.support.damage import DAMAGE, FILES, overwrite, unlock
from tests.support.driver import COMMAND, write_files


def problems(store, *names):
    with store.context() as context:
        found = verify(context, Request(list(map(str, names)))).damage
    return {(d.file, d.problem) for d in found if "/.store/objects" not in d.path}


@pytest.fixture
def added(empty_store, tmp_path):
    source = write_files(tmp_path / "source", FILES)
    (source / "share/link").symlink_to("text")
    with empty_store.context() as context:
        path = add_tree(context, str(source), "data", "1")
    return unlock(empty_store.root / path.path)


@pytest.mark.parametrize(("name", "problem"), DAMAGE)
def test_each_kind_of_damage_is_named(empty_store, added, name, problem):
    assert problems(empty_store) == set()
    DAMAGE[name, problem](added / name)
    assert problems(empty_store) == problems(empty_store, added) == {(name, problem)}


@pytest.mark.parametrize("name", ["manifest.json", "tree.msgpack", "place", ""])
def test_damaged_records_are_found(empty_store, added, name):
    if name:
        overwrite(added / ".store" / name, b"\xc1")
    else:
        shutil.rmtree(added / ".store")
    assert problems(empty_store) == {("", "records")}


def test_a_newer_format_is_not_taken_for_damage(empty_store, added):
    overwrite(added / ".store/manifest.json", b'{"format": 99}')
    with pytest.raises(StoreError, match="format 99"):
        problems(empty_store)


def test_the_command_exits_with_1_and_names_the_file(empty_store, added, tmp_path):
    assert empty_store("verify", "data").stdout.endswith("intact\n")
    overwrite(added / "share/text", b"")
    assert f"{added}\n  changed    share/text" in empty_store("verify", code=1).stdout
    assert "holds no store paths" in empty_store("verify", tmp_path / "source", code=2).stderr


def test_sites_are_mapped_back_on_a_read_only_mount(new_store, tmp_path):
    store = new_store("shell")
    store.recipe("sited-base", 'echo "at $out" >$out/text; printf "\\0%s\\0" $out >$out/binary')
    store.recipe("sited", 'echo "$SITED_BASE_ROOT" >$out/where', requires=["sited-base"])
    path, base = store.realise("sited"), store.path("sited-base")
    copy = tmp_path / "copy"
    for found in (path, base):
        shutil.copytree(found, copy / found.relative_to(store.root), symlinks=True)
    mounted = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", copy, copy, *COMMAND, "verify", copy]
    done = subprocess.run(mounted, env=store.environment(), capture_output=True, text=True)
    assert (done.returncode, done.stdout[:7]) == (0, "2 paths"), done.stderr
    assert "written for another place" in done.stderr

    # Neither the placeholder itself nor another place passes for what the site should hold.
    overwrite(base / "text", f"at {'/store/pkg/sited-base/'.ljust(256, '_')}\n".encode())
    overwrite(base / "binary", (base / "binary").read_bytes().replace(b"sited", b"other"))
    assert problems(store, "sited") == {("text", "changed"), ("binary", "changed")}
    shutil.rmtree(unlock(copy / base.relative_to(store.root)))
    assert problems(store, copy) == {("", "dependency")}


def test_a_launch_script_may_set_variables_in_the_order_of_its_recipe(new_store):
    store = new_store()
    store.recipe("two-variables", toml='[environment]\nZ = ["$prefix/z"]\nA = "1"')
    launch = store.realise("two-variables") / ".store/launch"
    assert problems(store) == set()
    overwrite(launch, launch.read_bytes().replace(b"default A 1", b"default A 2"))
    assert problems(store) == {(".store/launch", "changed")}
