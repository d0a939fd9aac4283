"""The walk over ar archives, against what ar writes."""

import os
import subprocess

import pytest

from store.base import ar_archives


def made_by_ar(folder, modifier):
    # An odd size, for the padding, and a name too long for a header.
    members = {"odd": b"abc", "a name of more than sixteen bytes": b"de"}
    for name, data in members.items():
        (folder / name).write_bytes(data)
        os.utime(folder / name, (1e9, 1e9))
    subprocess.run(["ar", f"rc{modifier}", f"{modifier}.a", *members], cwd=folder, check=True)
    return (folder / f"{modifier}.a").read_bytes()


def walk(data):
    return list(ar_archives.entries(lambda count, at: data[at : at + count]))


def test_the_walk_finds_what_ar_wrote(tmp_path):
    data = made_by_ar(tmp_path, "U")
    names, *members = walk(data)
    assert names.header.startswith(b"// ")
    assert [data[m.start : m.start + m.size] for m in members] == [b"abc", b"de"]
    assert [m.header[16:28].strip() for m in members] == [b"1000000000"] * 2


@pytest.mark.parametrize("damage", [lambda d: d[1:], lambda d: d[:40], lambda d: d + b"more"])
def test_the_walk_refuses_what_is_not_an_archive(tmp_path, damage):
    with pytest.raises(ValueError, match=r"ar (archive|header)"):
        walk(damage(made_by_ar(tmp_path, "D")))
