"""Links in an input on the host are staged as their targets, unless they stay inside."""

import os

import pytest

from derivations.errors import InputError
from derivations.sources.hash_local_files import read_directory
from tests.support.driver import write_files


@pytest.fixture
def folder(tmp_path):
    write_files(tmp_path, {"in/real/cc": "#!inside", "out/lib/libx.so.1": "outside"})
    return tmp_path / "in"


def kinds(folder, **options):
    tree = read_directory(str(folder), **options).tree
    return {name: e.value if e.kind == "link" else e.kind for name, e in tree.items()}


def test_a_two_hop_link_to_an_outside_file_becomes_that_file(folder, tmp_path):
    (tmp_path / "hop").symlink_to("out/lib/libx.so.1")
    (folder / "x").symlink_to("../hop")
    found = read_directory(str(folder))
    assert found.files["x"] == str(tmp_path / "out/lib/libx.so.1")
    assert found.tree["x"] == read_directory(str(tmp_path / "out/lib")).tree["libx.so.1"]


def test_links_that_stay_inside_remain_and_become_relative(folder):
    (folder / "plain").symlink_to("real/cc")
    (folder / "absolute").symlink_to(folder / "real/cc")
    (folder / "round").symlink_to("../in/real/cc")
    found = kinds(folder)
    assert found["plain"] == found["absolute"] == found["round"] == "real/cc"
    assert kinds(folder, resolve_links=True)["plain"] == "exec"


def test_links_inside_a_copied_folder_remain(folder, tmp_path):
    (tmp_path / "out/lib/libx.so").symlink_to("libx.so.1")
    (folder / "lib").symlink_to(tmp_path / "out/lib")
    found = kinds(folder)
    assert (found["lib"], found["lib/libx.so"]) == ("dir", "libx.so.1")


def test_a_way_that_only_looks_inside_is_followed(folder, tmp_path):
    (folder / "lib").symlink_to(tmp_path / "out/lib")
    write_files(tmp_path, {"out/real/cc": "other"})
    (folder / "x").symlink_to("lib/../real/cc")
    assert read_directory(str(folder)).files["x"] == str(tmp_path / "out/real/cc")


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda path: path.symlink_to("../nowhere"), "dangling-link"),
        (lambda path: path.symlink_to(".."), "link-loop"),
        (os.mkfifo, "special-file"),
    ],
)
def test_what_cannot_be_copied_is_named(folder, make, reason):
    make(folder / "bad")
    with pytest.raises(InputError) as caught:
        read_directory(str(folder))
    assert caught.value.reason == reason
    assert "bad" in caught.value.message
