"""No command takes a store, a cache, an export or an area for another. These are the release's."""

import os
from pathlib import Path

import pytest

from derivations.errors import Error
from store.base.detect_directory_kind import kind_of
from store.base.disk import remove_tree
from store.cache.format.signed_records import create_cache
from store.cache.transports.base_class_and_directory import Directory
from store.export.destination import check_destination
from store.gc.choose_garbage import Limits
from store.gc.collect import collect
from store.publish.destination import Destination
from store.publish.retire import Selection, retire
from tests.support.driver import write_files
from tests.support.killing import listing
from tests.test_formats.frozen import thaw

FIXTURES = Path(__file__).parents[1] / "test_formats/1/release"
KINDS = {"store": "store", "local cache": "local-cache", "signed cache": "cache"}
KINDS |= {"export": "export", "area": "area"}


@pytest.fixture
def released(tmp_path):
    yield lambda kind: thaw(FIXTURES / f"{KINDS[kind]}.jsonl", tmp_path / KINDS[kind])
    for name in KINDS.values():
        remove_tree(str(tmp_path / name))


def use_as(kind, folder, store):
    settings = {"store": {"root": folder}, "local cache": {"cache": folder}}.get(kind, {})
    with store.context(**settings) as context:
        if settings:
            collect(context, Limits(0))
        elif kind == "signed cache":
            create_cache(Directory(folder))
        elif kind == "export":
            check_destination(context, folder, "")
        else:
            Destination(context, folder).area(folder)


@pytest.mark.parametrize("kind", KINDS)
def test_each_is_refused_as_any_other(released, empty_store, kind):
    before = listing(folder := released(kind))
    assert kind_of(str(folder)) == kind
    for other in KINDS.keys() - {kind}:
        if {kind, other} != {"store", "local cache"}:
            with pytest.raises(Error, match=f"{folder} is a") as error:
                use_as(other, str(folder), empty_store)
            assert error.value.reason == "wrong-kind"
    assert listing(folder) == before


@pytest.mark.parametrize("kind", ["area", "export"])
def test_gc_refuses_a_tree_also_after_the_release_put_its_locks_there(released, empty_store, kind):
    empty_store.root = write_files(released(kind), {".store/locks/work": ""})
    before = listing(empty_store.root)
    assert "not a store" in empty_store("gc", "--older-than", "0s", code=2).stderr
    assert listing(empty_store.root) == before


def test_the_releases_export_gives_way_and_its_area_is_retired(released, empty_store, data):
    export, area = released("export"), released("area")
    empty_store("export", "data", "--to", export)
    assert (export / "share/text").read_text() == "hello"
    record = area / ".store/area.json"
    text = record.read_text().replace("/mnt/area", str(area))
    record.unlink()
    record.write_text(text)
    with empty_store.context() as context:
        assert len(retire(Destination(context, str(area)), Selection(everything=True)).paths) == 2
    assert not area.exists()


def test_the_releases_downloads_and_compile_cache_are_collected(released, empty_store):
    with empty_store.context(cache=str(cache := released("local cache"))) as context:
        assert {removal.kind for removal in collect(context).removed} == {"download", "old-compile"}
    assert not list(cache.glob("compile/*"))


def test_gc_leaves_a_users_folder_as_it_is(empty_store, tmp_path):
    files = {"compile/src/main.c": "x", "downloads/git-2.43.0.tar.xz": "x", "cache.json": "[]"}
    files |= {f"downloads/{'a' * 64}.txt": "x", "downloads/locks/door": "x", "a/b/c/.removed-x": ""}
    folder = write_files(tmp_path / "mine", files)
    (folder / "empty/for/now").mkdir(parents=True)
    for path in folder.rglob("*"):
        os.utime(path, (0, 0))
    before = listing(folder)
    for root in (folder, empty_store.root):
        with empty_store.context(root=str(root), cache=str(folder)) as context:
            assert not collect(context, Limits(0, 0)).removed
    assert listing(folder) == before


def test_a_push_does_not_take_a_users_folder_for_a_cache(tmp_path):
    before = listing(folder := write_files(tmp_path / "mine", {"names/data": "mine"}))
    with pytest.raises(Error, match="its names holds files that no push wrote"):
        create_cache(Directory(str(folder)))
    assert listing(folder) == before


def test_a_signed_cache_is_no_reference_area(released, empty_store):
    context = empty_store.context(references=(str(released("signed cache")),))
    with pytest.raises(Error, match="is a signed cache"):
        context.store.peek("a/b/c/d")
