"""Paths go through a folder and arrive whole, moving no more than they must."""

import os
import shutil
from pathlib import Path

import msgspec
import pytest

from store.build.add_directory import add_tree
from store.cache.format.signed_records import FRAME_SIZE
from store.cache.transfer.path_lookup import Caches
from store.objects.manifest import MANIFEST_FILE, encode_manifest
from tests.support.caches import content_on_disk, flip_byte, noise, packs_in
from tests.support.driver import write_files


def test_every_kind_of_entry_arrives(here, there, tmp_path):
    files = {"empty": b"", "a/twin": b"#!same", "b/twin": b"#!same", "A.h": "1", "a.h": "2"}
    files |= {os.fsdecode(b"\xff \n$(x)"): "odd", "é": "e", "a.b": "3", "frame": noise(FRAME_SIZE)}
    files["large"] = noise(1000) * (2 * FRAME_SIZE // 1000 + 1)
    source = write_files(tmp_path / "source", files)
    (source / "b/twin").chmod(0o644)
    (source / "hollow").mkdir()
    (source / "link").symlink_to("a/twin")
    (source / "variant").symlink_to("$(VAR:-/dev/null)")
    with here.context() as context:
        path = add_tree(context, str(source), "data", "1", keep_links=["variant"])
    assert here.push(path).moved == there.pull(path).moved == (path.path,)
    for name in ["", *path.tree]:
        ours, theirs = (os.lstat(site.root / path.path / name) for site in (here, there))
        assert (theirs.st_mode, theirs.st_mtime) == (ours.st_mode, ours.st_mtime)


def test_an_empty_tree_arrives(here, there):
    here.push(path := here.add({}))
    assert there.pull(path).moved


def test_a_second_push_or_pull_moves_nothing(here, there):
    here.push(path := here.add({"a": "text"}))
    there.pull(path)
    assert here.push(path).bytes_sent == there.push(path).bytes_sent == 0
    again = there.pull(path)
    assert (again.moved, again.present, again.requests) == ((), (path.path,), 0)


def test_one_changed_line_moves_under_a_hundredth_counting_all_traffic(here, there, http):
    files = {f"lib/m{n // 50}/f{n}.py": noise(600, n).hex().encode() for n in range(4000)}
    here.push(old := here.add(files))
    there.pull(old, http.url)
    assert len(http.requests) < 10
    files["lib/m7/f350.py"] += b"\nfixed = True\n"
    new = here.add(files | {"lib/m0/added.py": "new"}, version="2")
    pushed = here.push(new)
    http.sizes.clear()
    there.pull(new, http.url)
    limit = new.manifest.size / 100
    assert os.path.getsize(f"{new.location}/.store/tree.msgpack") > 5 * limit
    assert pushed.bytes_sent + pushed.bytes_received < limit
    assert sum(http.sizes) < limit


def test_content_is_sent_once_whoever_pushes_it_and_under_whatever_name(sites):
    first, second, third = sites(), sites(), sites()
    files = {"small": noise(100_000, 1), "large": noise(FRAME_SIZE + 5000, 2)}
    first.push(one := first.add(files))
    other = second.add({f"moved/{name}": data for name, data in files.items()}, "other")
    assert second.push(other).bytes_sent < 5000
    third.pull(other)
    assert third.pull(one).bytes_received < 5000


def test_the_commands_take_flags_or_settings_and_names_that_only_the_cache_knows(
    here, there, sites, key, folder
):
    old, new = here.add({"a": "old"}), here.add({"a": "new"}, version="2")
    assert here("push", "data@1", "--to", here.url, "--key", key).stdout == f"{old.location}\n"
    here.settings.write_text('push-to = "../cache"\nsigning-key = "../group.key"')
    assert here.json("push", "data@2")["moved"] == [new.path]
    pulled = there("pull", "data", "--from", folder, "--trust", f"{key}.pub")
    assert pulled.stdout == f"{there.root}/{new.path}\n"
    there.settings.write_text(f'pull-from = ["{here.url}"]\ntrusted-keys = ["../group.key.pub"]')
    assert there.json("pull", "data@1")["moved"] == [old.path]
    assert content_on_disk(there.root / old.path) == old.manifest.content
    assert "nothing" in there("pull", "nothing", code=2).stderr
    assert f"is not in {here.url}" in there("pull", here.add({"b": ""}).location, code=1).stderr


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("file://relative/cache", "bad-address"),
        ("file:cache", "bad-address"),
        ("ftp://127.0.0.1/cache", "bad-address"),
        ("http://127.0.0.1:port/", "bad-address"),
        ("s3://", "bad-address"),
        ("s3://builds?endpoint={closed}&colour=red", "bad-address"),
        ("{closed}/cache", "read-only-cache"),
    ],
)
def test_bad_addresses_are_refused(here, closed, url, reason):
    path = here.add({"a": "text"})
    with here.refusing(reason):
        here.push(path, url.format(closed=closed))


def test_what_is_not_configured_is_named(here, key):
    here.add({"a": "text"})
    assert "push-to" in here("push", "data", code=2).stderr
    assert "signing-key" in here("push", "data", "--to", here.url, code=2).stderr
    assert "pull-from" in here("pull", "data", code=2).stderr
    assert "trusted-keys" in here("pull", "data", "--from", here.url, code=2).stderr


@pytest.mark.parametrize("size", [1000, FRAME_SIZE + 1000])
def test_a_damaged_store_does_not_spoil_the_cache(here, folder, size):
    path = here.add({"file": bytes(size)})
    (file := Path(path.location, "file")).chmod(0o644)
    flip_byte(file, size - 1)
    with here.refusing("damaged", "file is missing or lacks the digest"):
        here.push(path)
    assert os.listdir(folder) == ["cache.json"]


def test_a_touched_build_is_not_pushed(here, folder):
    path = here.add({"a": "text"})
    touched = msgspec.structs.replace(path.manifest.provenance, touched=True)
    (file := Path(path.location, MANIFEST_FILE)).chmod(0o644)
    file.write_bytes(encode_manifest(msgspec.structs.replace(path.manifest, provenance=touched)))
    with here.refusing("touched", "touched by hand"):
        here.push(path)
    assert not folder.exists()


def test_single_files_can_be_read_without_taking_the_path(here, there, key, tmp_path):
    files = {"a": noise(FRAME_SIZE), "b": b"#!wanted", "c": b"#!wanted", "empty": b""}
    here.push(path := here.add(files))
    with there.context() as context:
        offer = Caches(context, [here.url], [f"{key}.pub"]).offer(path.path)
        assert (offer.manifest, offer.tree) == (path.manifest, path.tree)
        offer.fetch_files({name: str(tmp_path / name) for name in ("b", "c", "empty")})
    assert all((tmp_path / name).read_bytes() == files[name] for name in ("b", "c", "empty"))
    assert offer.cache.bytes_received < 5000
    assert not (there.root / path.path).exists()


def test_a_failed_pull_keeps_the_large_files_that_it_finished(here, there, folder):
    here.push(here.add({"a": noise(FRAME_SIZE + 1)}, "first"))
    before = packs_in(folder)
    here.push(path := here.add({"a": noise(FRAME_SIZE + 1), "b": noise(9000, 1)}))
    (last,) = set(packs_in(folder)) - set(before)
    shutil.copy(last, saved := folder / "saved")
    flip_byte(last, -10)
    with there.refusing("cache-damaged"):
        there.pull(path)
    saved.replace(last)
    assert there.pull(path).bytes_received < 20_000
