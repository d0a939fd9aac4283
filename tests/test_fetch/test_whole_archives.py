"""An archive gives its whole tree, or an error."""

import bz2
import gzip
import io
import lzma
import random
import zipfile

import pytest
import zstandard

from derivations.recipes.platforms import DEFAULT_PLATFORM
from store.errors import StoreError
from store.fetch.archives import unpack
from store.registries.conda.unpack import unpack_conda
from store.registries.debian.unpack import unpack_debian
from store.registries.pypi.unpack import unpack_wheel
from tests.support.archives import tar_of, zip_of

FILES = {f"usr/f{n}": random.Random(n).randbytes(150 * n) for n in range(6)}
TAR = tar_of(FILES)
zstd = zstandard.ZstdCompressor(write_checksum=True).compress
WHEEL = {
    "a-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
    "a-1.dist-info/RECORD": "".join(f"{name},,\n" for name in FILES),
}


def in_pieces(compress):
    """As pbzip2, bgzip and pzstd write it. Each piece ends where a member does."""
    return b"".join(map(compress, (TAR[:512], TAR[512:1536], TAR[1536:])))


def deb_of(data):
    return b"!<arch>\n" + b"data.tar.xz".ljust(48) + b"%-10d`\n" % len(data) + data


def unpack_source(file, folder, label, platform):
    unpack(file, folder, label)


COMPRESSIONS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstd}
KINDS = {name: (unpack_source, compress(TAR)) for name, compress in COMPRESSIONS.items()}
KINDS |= {f"{name}-pieces": (unpack_source, in_pieces(c)) for name, c in COMPRESSIONS.items()}
KINDS |= {
    "zip": (unpack_source, zip_of(FILES)),
    "conda": (unpack_conda, zip_of({"pkg-a.tar.zst": zstandard.compress(TAR)})),
    "old-conda": (unpack_conda, bz2.compress(TAR)),
    "wheel": (unpack_wheel, zip_of(FILES | WHEEL)),
    "deb": (unpack_debian, deb_of(lzma.compress(TAR))),
}


@pytest.fixture
def files_of(empty_store, tmp_path_factory):
    with empty_store.context() as context:
        platform = context.catalogue.platform(DEFAULT_PLATFORM)
    work, numbers = tmp_path_factory.mktemp("archives"), iter(range(10_000))

    def read(data, unpacker=unpack_source):
        out = work / str(next(numbers))
        (work / "file").write_bytes(data)
        unpacker(str(work / "file"), str(out), "a-1-py3-none-any.whl", platform)
        return {str(p.relative_to(out)): p.read_bytes() for p in out.rglob("*") if p.is_file()}

    return read


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_or_a_flipped_bit_gives_the_whole_tree_or_an_error(files_of, kind):
    (unpacker, data), chance, refused = KINDS[kind], random.Random(17), 0
    whole = files_of(data, unpacker)
    assert set(FILES.values()) <= set(whole.values())
    for attempt in range(90):
        # Checksums and lists of members lie at the end.
        at = chance.randrange(chance.choice([0, len(data) - 400]), len(data))
        flipped = bytes([data[at] ^ 1 << chance.randrange(8)])
        damaged = data[:at] + (flipped + data[at + 1 :] if attempt % 3 else b"")
        try:
            assert files_of(damaged, unpacker) == whole, (attempt, at)
        except StoreError as error:
            assert error.reason == "bad-archive"
            refused += 1
    assert refused > 30


def hiding_members():
    """The first member's comment length is raised, so that it covers the list's other rows."""
    data = bytearray(zip_of(FILES))
    data[data.index(b"PK\1\2") + 33] = 4
    return bytes(data)


NESTED = zip_of({"inner.jar": zip_of({"a": "a"}), "last": "x" * 500})
DAMAGED = {
    "cut between members": TAR[:1536],
    "cut between frames": zstd(TAR[:1536]),
    "cut in zstd's checksum": zstd(TAR)[:-2],
    "a header of zeros": bytes(512) + TAR[512:],
    "two archives joined": TAR + tar_of({"more": ""}),
    "a zip cut after an inner one": NESTED[: NESTED.index(b"last")],
    "a zip that hides members": hiding_members(),
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_damage_that_looks_like_an_end_is_refused(files_of, damage):
    with pytest.raises(StoreError, match="damaged"):
        files_of(DAMAGED[damage])


def test_a_zip_with_backslashes_has_folders(files_of):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("top\\src\\", "")
        archive.writestr("top\\src\\a.c", "a")
    assert files_of(buffer.getvalue()) == {"top/src/a.c": b"a"}
    assert files_of(zip_of({"top/a\\x2db": "a"})) == {"top/a\\x2db": b"a"}
    with pytest.raises(StoreError, match="outside"):
        files_of(zip_of({"..\\a": ""}))
