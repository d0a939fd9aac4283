"""Adding trees, sharing files, sites, and the index."""

import os
import random
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from derivations.file_hashing import LARGE_FILE
from derivations.file_tree import content_digest
from derivations.sources.hash_local_files import read_directory
from store.build.add_directory import add_tree
from store.errors import StoreError
from store.objects.embedded_prefixes import mapped_back, padded_prefix, rewritten, sandbox_prefix
from store.objects.hash_new_files import copy_and_list, read_finished
from tests.support.driver import Driver, opened, write_files

quick = settings(derandomize=True, database=None, deadline=None, max_examples=25)


def add(store, folder, name="data"):
    return Path(store("add", folder, "--name", name, "--version", "1").stdout.strip())


def test_equal_files_are_stored_once_and_the_source_is_left_alone(empty_store, tmp_path):
    folder = write_files(tmp_path / "tree", {"a": "same", "sub/b": "same", "run": "#!same"})
    first, second = add(empty_store, folder), add(empty_store, folder, "other")
    assert add(empty_store, folder) == first != second
    assert len({path.stat().st_ino for path in (first / "a", first / "sub/b", second / "a")}) == 1
    assert ((folder / "a").stat().st_nlink, (folder / "a").stat().st_mode & 0o777) == (1, 0o644)
    assert empty_store.path("data") == empty_store.path(first) == first
    assert os.listdir(empty_store.root / ".store/work") == []


def test_files_of_any_size_are_added_as_they_are(empty_store, tmp_path):
    sizes = [0, 1, 4096, LARGE_FILE, 2 * LARGE_FILE, 8 << 20, (17 << 20) + 1]
    files = {str(size): random.Random(size).randbytes(size) for size in sizes}
    files["prefix"] = sandbox_prefix("data").encode()
    path = add(empty_store, write_files(tmp_path / "tree", files))
    assert {name: (path / name).read_bytes() for name in files} == files
    assert opened(path).tree == read_directory(str(tmp_path / "tree")).tree


def test_a_file_that_changes_after_it_was_listed_is_taken_as_it_was_read(tmp_path):
    folder = write_files(tmp_path / "tree", {"grows": "", "shrinks": "x" * LARGE_FILE})
    listed = read_directory(str(folder), hash_files=False)
    write_files(folder, {"grows": "x" * LARGE_FILE, "shrinks": "x"})
    tree = copy_and_list(listed, str(tmp_path / "copy"))
    assert tree == read_directory(str(tmp_path / "copy")).tree == read_directory(str(folder)).tree


def test_a_file_edited_in_the_store_does_not_spread(empty_store, tmp_path):
    folder = write_files(tmp_path / "tree", {"a": "good"})
    edited = add(empty_store, folder) / "a"
    edited.chmod(0o644)
    edited.write_text("evil")
    edited.chmod(0o444)
    assert (add(empty_store, folder, "other") / "a").read_text() == "good"


names = st.binary(min_size=1, max_size=4).filter(lambda n: not {0, 47} & set(n) and n.strip(b"."))
trees = st.recursive(st.binary(max_size=9), lambda inner: st.dictionaries(names, inner, max_size=3))


@quick
@given(st.dictionaries(names, trees, max_size=4))
def test_trees_round_trip(tree):
    def write(path, value):
        if isinstance(value, bytes):
            return path.write_bytes(value)
        path.mkdir()
        for name, child in value.items():
            write(path / os.fsdecode(name), child)

    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, "in"), tree)
        with Driver(f"{folder}/store", f"{folder}/cache", folder).context() as context:
            path = opened(add_tree(context, f"{folder}/in", "tree", "1").location)
        given = read_directory(f"{folder}/in").tree
        on_disk = read_directory(path.location).tree
        own = {name: entry for name, entry in on_disk.items() if name.split("/")[0] != ".store"}
        assert path.tree == given == own
        assert path.manifest.content == content_digest(given)


pieces = [sandbox_prefix("a").encode(), sandbox_prefix("b").encode(), padded_prefix(255)]
pieces += [padded_prefix(256), b"/store/pkg/a/_", b"/usr//", b"\0", b"/", b"text"]


@quick
@given(st.lists(st.sampled_from(pieces), max_size=8), st.sampled_from(["/r", "/a b/" + "x" * 200]))
def test_sites_map_back(parts, place):
    with tempfile.TemporaryDirectory() as folder:
        original = write_files(folder, {"in/file": b"".join(parts)}) / "in/file"
        entry, values = read_finished(f"{folder}/in", "a")["file"], {"a": place, "b": "/b"}
        assert len(entry.sites) == sum(len(part) > 200 for part in parts)
        placed = b"".join(rewritten(str(original), entry, values))
        assert b"_" * 128 not in placed
        assert len(placed) == entry.size or not entry.binary
        write_files(folder, {"placed": placed})
        assert b"".join(mapped_back(f"{folder}/placed", entry, values)) == original.read_bytes()


@pytest.mark.parametrize(
    "damage",
    [
        shutil.rmtree,
        lambda index: (index / "data.mdb").write_bytes(b"junk" * 5000),
        lambda index: os.truncate(index / "data.mdb", 8192),
        lambda index: os.truncate(index / "data.mdb", 0),
    ],
    ids=["deleted", "junk", "cut", "empty"],
)
def test_the_index_is_rebuilt_from_the_manifests(empty_store, damage):
    empty_store.recipe("gathered")
    manifest = opened(empty_store.realise("gathered")).manifest
    damage(empty_store.root / ".store/index")
    with empty_store.context() as context:
        assert context.store.index.built_with(manifest.build_key) == [manifest.path]


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [(b'"format":2', b'"format":99', "newer-format"), (b'"external"', b'"other"', "damaged")],
)
def test_a_newer_or_altered_manifest_is_refused(empty_store, old, new, reason):
    empty_store.recipe("gathered")
    path = empty_store.realise("gathered")
    file = path / ".store/manifest.json"
    file.chmod(0o644)
    file.write_bytes(file.read_bytes().replace(old, new))
    with pytest.raises(StoreError) as caught:
        print(opened(path).manifest)
    assert caught.value.reason == reason


def test_the_platform_chooses_among_added_trees(empty_store, tmp_path):
    folder, other = write_files(tmp_path / "tree", {"a": "a"}), ["--platform", "deb13_amd64_gcc14"]
    add(empty_store, folder)
    added = empty_store("add", folder, "--name", "data", "--version", "1", *other).stdout.strip()
    assert str(empty_store.path("data", *other)) == added
    assert "could be any of" in empty_store("path", "data", code=2).stderr


def test_a_root_in_a_reference_area_is_shown_where_it_lies(empty_store, tmp_path):
    area = Driver(tmp_path / "area", empty_store.cache, tmp_path)
    path = add(area, write_files(tmp_path / "tree", {"a": "a"}))
    (root,) = empty_store.json("root", "add", "data", "--reference", area.root)
    assert root["paths"] == [str(path)]


def test_an_added_directory_gets_the_projects_platform(empty_store, tmp_path):
    files = {"store.toml": 'platform = "deb13_amd64_gcc14"', "data/table": "1"}
    project = write_files(tmp_path / "project", files)
    added = empty_store("add", "data", "--name", "data", "--version", "1", cwd=project)
    assert "/deb13_amd64_gcc14/" in added.stdout
