"""The layers that a store keeps give the image that a fresh store gives."""

import hashlib
import io
import os
import random
import tarfile
from pathlib import Path
from unittest import mock

import pytest

from derivations.errors import Error
from derivations.file_tree import DIRECTORY_ENTRY, Entry
from store.base.disk import EPOCH
from store.export import container_image, image_layers, reproducible_tar
from store.export import write as exporting
from store.objects.generated_trees import DIRECTORY, file_node, link_node
from tests.support.caches import Site, flip_byte, noise
from tests.support.images import unpack_image


class Maker(Site):
    """A store whose images have a mock shell, so that they are small."""

    def __init__(self, folder):
        super().__init__(folder, "", "")
        self.base = self.add({"bin/sh": "#!shell"}, "mock-shell")
        self.large = self.add({"bin/large": b"#!" + noise(3 << 19), "share/a": "text"}, "large")

    def image(self, *paths, prefix=""):
        """The image's bytes, and the titles of the layers that were compressed for it."""
        made, original = [], image_layers.make_layer

        def noting(context, scratch, source):
            def plan(directory):
                made.append(source.title)
                return source.plan(directory)

            return original(context, scratch, source._replace(plan=plan))

        self.file = self.folder / "out.oci.tar"
        with self.context() as context, mock.patch.object(container_image, "make_layer", noting):
            goals = [context.store.acquire(path.path) for path in (self.large, *paths)]
            base = [context.store.acquire(self.base.path)]
            exporting.export(context, goals, str(self.file), prefix, base=base)
        return self.file.read_bytes(), sorted(made)

    def kept(self, name="layer.tar.gz"):
        return sorted(self.root.glob(f".store/views/*/{name}"), key=lambda f: -f.stat().st_size)


@pytest.fixture
def used(tmp_path):
    return Maker(tmp_path / "used")


@pytest.fixture
def fresh(tmp_path):
    return Maker(tmp_path / "fresh")


def spoil(file):
    """Change a byte, and leave the file's size, mode and time."""
    before = file.stat()
    file.chmod(0o644)
    flip_byte(file, before.st_size // 2)
    file.chmod(before.st_mode)
    os.utime(file, (EPOCH, EPOCH))


@pytest.mark.parametrize("prefix", ["", "/opt/other"])
def test_a_used_store_gives_the_image_of_a_fresh_one(used, fresh, prefix):
    used.image(used.add({"share/pin": "1"}, "pin"))
    pins = [maker.add({"share/pin": "2"}, "pin") for maker in (used, fresh)]
    again, made = used.image(pins[0], prefix=prefix)
    first, everything = fresh.image(pins[1], prefix=prefix)
    assert again == first
    assert f"view of {used.large.path}" in everything
    others = [title for title in everything if title != "base"]
    assert made == (others if prefix else [pins[0].path, "view"])


@pytest.mark.parametrize("name", ["layer.tar.gz", "digests.json"])
def test_a_damaged_layer_is_not_used_and_a_repair_removes_it(used, name):
    sound, _ = used.image()
    spoil(damaged := used.kept(name)[0])
    again, made = used.image()
    assert (again == sound, len(made)) == (True, 1)
    assert str(damaged.parent) in used("verify", code=1).stdout
    used("verify", "--repair")
    assert not damaged.exists()


def test_a_damaged_file_gets_into_no_layer(used, fresh):
    spoil(file := Path(used.large.location, "share/a"))
    with pytest.raises(Error, match="share/a is damaged"):
        used.image()
    spoil(file)
    assert used.image()[0] == fresh.image()[0]


def test_gc_removes_the_layers_of_rooted_paths_too(used):
    used.image()
    used("root", "add", "large")
    used("gc", "--older-than", "0s", "--only", "store")
    assert not used.kept()
    assert os.path.exists(used.large.location)


def test_many_paths_share_layers_and_a_new_version_changes_one(used, tmp_path, monkeypatch):
    monkeypatch.setattr(container_image, "_MOST_PATH_LAYERS", 1)
    monkeypatch.setattr(container_image, "_SHARED_LAYERS", 3)
    pins = [used.add({f"share/pin{n}": "1"}, f"pin{n}") for n in range(8)]
    assert len(used.image(*pins)[1]) == 1 + 1 + 3 + 2
    pins[0] = used.add({"share/pin0": "a longer text"}, "pin0")
    assert len(used.image(*pins)[1]) == 2
    unpack_image(used.file, root := tmp_path / "root")
    used("verify", root / "opt/store-export")


def test_compressed_bytes_are_the_same_everywhere():
    chance = random.Random(0)
    words = [chance.randbytes(chance.randrange(1, 12)) for _ in range(3000)]
    member = image_layers.gzip_member(b"".join(chance.choices(words, k=150_000)))
    assert hashlib.sha256(member).hexdigest()[:32] == "3de3fdddebc1021139014ac164476436"


def test_tar_files_are_those_of_tarfile():
    plan = {"d" * 100: DIRECTORY, "empty": file_node(b""), "x" * 100: file_node(b"#!", "exec")}
    plan |= {"y" * 511: link_node("t" * 512), os.fsdecode(b"\xff"): file_node(bytes(513))}
    expected = io.BytesIO()
    with tarfile.open(fileobj=expected, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for name, (entry, content) in plan.items():
            tar.addfile(member_of(name, entry), io.BytesIO(content))
    assert b"".join(reproducible_tar.tar_chunks(plan)) == expected.getvalue()
    huge = Entry("file", "", 9 << 30)
    assert reproducible_tar._headers("a", huge, False) == member_of("a", huge).tobuf(
        tarfile.GNU_FORMAT
    )


def member_of(name, entry):
    member = tarfile.TarInfo(name)
    member.mtime, member.size = EPOCH, entry.size
    member.mode = {"file": 0o444, "exec": 0o555}.get(entry.kind, 0o755)
    if entry == DIRECTORY_ENTRY:
        member.type = tarfile.DIRTYPE
    elif entry.kind == "link":
        member.type, member.linkname = tarfile.SYMTYPE, entry.value
    return member
