"""The ways of writing that the promises rest on."""

import os

import pytest

from store.base import disk
from tests.support.driver import write_files


@pytest.mark.parametrize("at_once", [True, False])
def test_folders_are_swapped(tmp_path, monkeypatch, at_once):
    write_files(tmp_path, {"a/first": "", "b/second": ""})
    (tmp_path / "b").chmod(0o555)
    renames, rename = [], os.rename
    monkeypatch.setattr(os, "rename", lambda *names: renames.append(rename(*names)))
    if not at_once:
        monkeypatch.setattr(disk, "_libc", lambda: None)
    disk.swap_directories(f"{tmp_path}/a", f"{tmp_path}/b")
    assert len(renames) == (0 if at_once else 3)
    assert {f.name: os.listdir(f) for f in tmp_path.iterdir()} == {"a": ["second"], "b": ["first"]}


def test_a_write_outlives_a_cleaner_that_cannot_see_its_lock(tmp_path, monkeypatch):
    removed = []

    def remove_once(descriptor):
        monkeypatch.undo()
        removed.append(next(tmp_path.iterdir()).unlink())

    monkeypatch.setattr(os, "fsync", remove_once)
    disk.write_atomically(f"{tmp_path}/file", b"data")
    assert removed
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"data"]
