"""Our tar reader gives what GNU tar packed, in each of its formats."""

import os
import subprocess

import pytest

from store.fetch.archives import unpack
from store.fetch.unpack_source import unpack_source
from tests.support.archives import tar_of

FORMATS = [["--format", name] for name in ("gnu", "oldgnu", "posix", "ustar")]
FORMATS += [["--sparse", "--format=gnu"]]
FORMATS += [["--format=posix", f"--sparse-version={number}"] for number in ("0.0", "0.1", "1.0")]


def listing(top):
    return {
        path.relative_to(top): os.readlink(path)
        if path.is_symlink()
        else path.is_file() and (path.read_bytes(), os.access(path, os.X_OK))
        for path in top.rglob("*")
    }


@pytest.mark.parametrize("words", FORMATS, ids=" ".join)
def test_every_format(tmp_path, words):
    deep = tmp_path / "in" / ("é" * 40) / ("d" * 50)
    deep.mkdir(parents=True)
    (deep / ("f" * 90)).write_bytes(os.urandom(1_100_000))
    (deep / os.fsdecode(b"\xff")).touch(0o755)
    (deep / "link").symlink_to("x" * (90 if "ustar" in words else 300))
    with open(tmp_path / "in/holes", "wb") as file:
        for number in range(40):
            os.pwrite(file.fileno(), b"data", number << 16)
    (tmp_path / "in/last").write_text("last")
    os.link(tmp_path / "in/last", tmp_path / "in/same")
    subprocess.run(["tar", *words, "--sort=name", "-cf../a", "."], cwd=tmp_path / "in", check=True)
    unpack(str(tmp_path / "a"), str(tmp_path / "out"), "a")
    assert listing(tmp_path / "out") == listing(tmp_path / "in")


@pytest.mark.parametrize("words", [w for w in FORMATS if "ustar" not in w], ids=" ".join)
def test_a_label_a_hard_link_to_a_link_and_a_long_sparse_name(tmp_path, words):
    (top := tmp_path / "in").mkdir()
    with open(top / ("holes" * 30), "wb") as file:
        os.pwrite(file.fileno(), b"data", 1 << 20)
    (top / "link").symlink_to("nowhere")
    os.link(top / "link", top / "same", follow_symlinks=False)
    subprocess.run(["tar", *words, "--label=release 1", "-cf../a", "."], cwd=top, check=True)
    unpack(str(tmp_path / "a"), str(tmp_path / "out"), "a")
    assert listing(tmp_path / "out") == listing(top)


def test_directories_that_are_not_of_the_usual_type(tmp_path):
    (tmp_path / "old").write_bytes(tar_of({"d/": "", "d/f": "text"}))
    unpack(str(tmp_path / "old"), str(top := tmp_path / "in"), "old")
    assert (top / "d/f").read_text() == "text"
    subprocess.run(["tar", "--incremental", "-cf../listed", "."], cwd=top, check=True)
    unpack(str(tmp_path / "listed"), str(tmp_path / "out"), "listed")
    assert listing(tmp_path / "out") == listing(top)


def test_a_file_that_is_only_named_like_those_of_macos_stays(tmp_path):
    (tmp_path / "a").write_bytes(tar_of({"._settings": "ours", "main.c": ""}))
    top = unpack_source(str(tmp_path / "a"), str(tmp_path / "out"), "a", is_commit=False)
    assert sorted(os.listdir(top)) == ["._settings", "main.c"]
