"""Our tar reader gives what GNU tar packed, in each of its formats."""

import os
import subprocess

import pytest

from store.fetch.archives import unpack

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
