"""A test area's view over its baseline's."""

import os

import pytest

from derivations.errors import Error
from store.base import disk
from store.build.add_directory import add_tree
from tests.support.driver import output_of, write_files

WIDE = {f"{top}/lib{n}.so": f"{n}" for top in ("lib", "lib/plugins", "share/a") for n in range(40)}


@pytest.fixture
def add(site, tmp_path):
    def add(name, version, files, links=()):
        folder = write_files(tmp_path / f"{name}-{version}", files)
        for link, text in dict(links).items():
            (folder / link).parent.mkdir(exist_ok=True)
            (folder / link).symlink_to(text)
        with site.context() as context:
            return add_tree(context, str(folder), name, version, keep_links=list(links)).path

    return add


def shown(view):
    """What a user finds below the view, following links, but for its generated files."""
    files = {}
    for top in ("lib", "share"):
        for folder, _, names in os.walk(view / top, followlinks=True):
            for file in (f"{folder}/{name}" for name in names):
                files[os.path.relpath(file, view)] = os.path.exists(file) and disk.read_bytes(file)
    return files


def entries(area):
    return sum(1 for _ in disk.walk(str(area / ".versions")))


@pytest.mark.parametrize(
    "files",
    [
        {"share/app/text": "new", "share/app/gone": ""},
        {"share/app/text": "old"},
        {"share/app/text": "old", "share/app/gone": "", "lib/plugins/more.so": ""},
    ],
)
def test_it_shows_what_a_whole_view_does(site, add, tmp_path, files):
    wide = add("wide", "1", WIDE, {"share/b/alias": "../app/text"})
    old = add("app", "1", {"share/app/text": "old", "share/app/gone": ""})
    new = add("app", "2", files)
    base, thin, whole = (tmp_path / name for name in ("base", "thin", "whole"))
    site.publish(base, wide, old, view="main")
    site.publish(thin, wide, new, view="pr", over=[base])
    site.publish(whole, wide, new, view="pr")
    assert shown(thin / "views/pr") == shown(whole / "views/pr") != shown(base / "views/main")
    assert shown(thin / "views/pr")["share/b/alias"].decode() == files["share/app/text"]
    if "lib/plugins/more.so" in files:
        # Each library may look for plugins around itself.
        assert not (thin / "views/pr/.store/cpu/share/a").is_symlink()
    else:
        assert entries(thin) < entries(whole) / 4
    site("verify", thin)


def test_the_version_that_it_links_to_stays(site, built, add, area, tmp_path):
    wide, base = add("wide", "1", WIDE), tmp_path / "base"
    site.publish(base, wide, built.old, view="main")
    site.publish(area, wide, built.new, view="pr", over=[base])
    site.publish(base, wide, built.lib, view="main")
    assert not site.publish(area, wide, built.new, view="pr", over=[base]).changed
    with pytest.raises(Error, match=r"uses \.versions/"):
        site.retire(base, keep=1)
    assert output_of(area / "views/pr/bin/greet") == "hello new"
    site.retire(area, "pr")
    assert site.retire(base, keep=1).paths == [built.old]
