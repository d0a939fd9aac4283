"""What a cache says is checked, even when a trusted key has signed it."""

import json
import os
import shutil

import msgspec
import pytest
import zstandard
from blake3 import blake3
from msgspec.structs import replace

from derivations.derivation import Dependency
from derivations.file_tree import DIRECTORY_ENTRY, Entry, Site
from store.cache.format.audit_verdicts import push_verdict
from store.cache.format.signed_records import (
    FRAME_SIZE,
    MAX_RECORD_SIZE,
    Extent,
    Layout,
    PathRecord,
    create_cache,
    write_signed,
)
from store.cache.format.signing_keys import generate_key, load_signing_key
from store.cache.format.tree_listings import distinct_files
from store.cache.transports.base_class_and_directory import Directory
from store.objects.manifest import Provenance, Reference, describe, encode_manifest, encode_tree
from store.objects.store_path import StorePath
from tests.support.cache_records import read_body, write_body

TEXT = b"content " * 100
FILE = Entry("file", blake3(TEXT).hexdigest(), len(TEXT))


@pytest.fixture
def sign(here, folder, key):
    """Writes a cache by the manual's format, from a tree and a manifest that may be wrong."""
    derivation = replace(here.add({"a": ""}).manifest.derivation, added="")

    def pack(content, size):
        data = zstandard.compress(content)
        cache.write(f"packs/{(name := blake3(data).hexdigest())}", data)
        return Layout(((name, len(data)),), (Extent(0, 0, len(data), 0, size),))

    def write(tree, content=TEXT, edit=lambda layout: layout, needs=(), **changes):
        own = replace(derivation, dependencies=needs)
        manifest = replace(describe(own, tree, Provenance("built")), **changes)
        listing = encode_tree(tree)
        pieces = ((blake3(listing).hexdigest(), len(listing)),)
        files = edit(pack(content, min(FRAME_SIZE, sum(distinct_files(tree).values()))))
        raw = msgspec.Raw(encode_manifest(manifest))
        record = PathRecord(raw, pieces, pack(listing, len(listing)), files)
        write_signed(cache, manifest.path, record, load_signing_key(key))
        path = StorePath("/elsewhere", manifest.path)
        path.manifest = manifest
        return path

    create_cache(cache := Directory(str(folder)))
    return write


def _extent(**changes):
    return lambda layout: replace(layout, extents=(replace(layout.extents[0], **changes),))


def test_a_sound_record_written_by_other_code_is_taken(there, sign):
    there.pull(sign({"d": DIRECTORY_ENTRY, "d/a": FILE}))


@pytest.mark.parametrize(
    ("tree", "cause"),
    [
        ({"../a": FILE}, "out of place"),
        ({"d": Entry("link", ".."), "d/a": FILE}, "out of place"),
        ({".store": DIRECTORY_ENTRY}, "out of place"),
        ({"a": replace(FILE, value="../../a")}, "malformed"),
        ({"a": replace(FILE, size=0)}, "does not have the digest"),
        ({"a": replace(FILE, size=1 << 50)}, "extents do not fit"),
        ({"a": FILE, "b": replace(FILE, size=3)}, "malformed"),
        ({"a": Entry("link", "x\0y")}, "malformed"),
        ({"a": replace(FILE, sites=(Site(700, 256, "data"),))}, "malformed"),
        ({"a": replace(FILE, sites=(Site(0, 256, "unknown"),))}, "malformed"),
        ({"a": replace(FILE, sites=(Site(0, 256, "data"),))}, "has no prefix"),
    ],
)
def test_a_wrong_listing_is_refused(there, sign, tree, cause):
    with there.refusing("cache-damaged", cause):
        there.pull(sign(tree))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"content": TEXT.upper()}, "does not have the digest"),
        ({"content": TEXT[:5]}, "frame is shorter"),
        ({"content": bytes(FRAME_SIZE + 1)}, "frame does not hold"),
        ({"edit": _extent(pack=7)}, "extents do not fit"),
        ({"edit": _extent(offset=-1)}, "Expected"),
        ({"edit": lambda layout: replace(layout, packs=(("../a", 1),))}, "Expected"),
        ({"size": 1}, "does not match the manifest"),
        ({"listing": "0" * 64}, "does not match the manifest"),
        ({"references": (Reference("x", "a/b", ""),)}, "is not a path of x"),
        ({"needs": (Dependency("lost", "run", "0" * 32),)}, "not those of its derivation"),
    ],
)
def test_a_wrong_record_is_refused(there, sign, changes, cause):
    with there.refusing("cache-damaged", cause):
        there.pull(sign({"a": FILE}, **changes))


def test_a_record_cannot_bring_in_a_path_that_the_id_does_not_name(here, there, sign):
    here.push(extra := here.add({"a": "text"}, "extra"))
    with there.refusing("cache-damaged", "not those of its derivation"):
        there.pull(sign({"a": FILE}, references=(extra.reference,)))


def test_a_touched_build_is_not_pulled(there, sign):
    with there.refusing("touched"):
        there.pull(sign({"a": FILE}, provenance=Provenance("built", touched=True)))


def test_a_signature_holds_only_for_those_bytes_under_that_name(here, there, folder):
    paths = [here.add({"a": text}) for text in "12"]
    for path in paths:
        here.push(path)
    one, two = (next((folder / "paths" / path.path).glob("*.json")) for path in paths)
    shutil.copy(one, two)
    write_body(one, read_body(one).replace(b'"size":1', b'"size":2'))
    for path in paths:
        with there.refusing("bad-signature"):
            there.pull(path)


def test_a_compressed_body_that_is_cut_or_endless_is_refused(here, there, folder):
    here.push(path := here.add({"a": "text"}))
    (file,) = (folder / "paths" / path.path).glob("*.json")
    sound = json.loads(file.read_text())
    write_body(file, read_body(file) + b" " * MAX_RECORD_SIZE)
    with there.refusing("cache-damaged", "cannot be decompressed"):
        there.pull(path)
    file.write_text(json.dumps(sound | {"body": sound["body"][:400]}))
    with there.refusing("cache-damaged", "cannot be decompressed"):
        there.pull(path)
    here.push(path)
    there.pull(path)


@pytest.mark.parametrize("name", ["cache.json", "paths/*/*/*/*/*.json"])
def test_newer_garbled_and_endless_objects_are_refused(here, there, folder, http, name):
    here.push(path := here.add({"a": "text"}))
    (file,) = folder.glob(name)
    file.write_text(json.dumps({"format": 3}))
    with there.refusing("newer-format"):
        there.pull(path)
    with here.refusing("newer-format"):
        here.push(path)
    file.write_text("<html>Please log in</html>")
    with there.refusing("cache-damaged", file.name):
        there.pull(path)
    os.truncate(file, 1000 * MAX_RECORD_SIZE)
    for url in (here.url, http.url):
        with there.refusing("cache-damaged", "over the limit"):
            there.pull(path, url)
    file.unlink()


def test_required_audits_count_trusted_keys_that_reproduced_this_content(here, there, tmp_path):
    here.push(path := here.add({"a": "text"}))
    first, second, stranger = (str(tmp_path / name) for name in ("first", "second", "stranger"))
    for file in (first, second, stranger):
        generate_key(file)

    def pull():
        return there.pull(path, trust=[here.key, first, first, second], required_audits=2)

    def sign(key, outcome, manifest=path.manifest):
        with here.context() as context:
            push_verdict(context, manifest, outcome, here.url, key)

    with there.refusing("unaudited", "by 0 of the 2"):
        pull()
    for key in (first, first, stranger):
        sign(key, "reproduced")
    sign(second, "reproduced", replace(path.manifest, content="0" * 64))
    with there.refusing("unaudited", "by 1 of the 2"):
        pull()
    sign(second, "differs")
    with there.refusing("disputed"):
        pull()
    sign(second, "imported")
    assert pull().moved


def test_a_builder_cannot_vouch_for_itself_or_outvote_an_auditor(here, there, sites, tmp_path):
    here.push(path := here.add({"a": "text"}))
    auditor, successor = str(tmp_path / "auditor"), str(tmp_path / "successor")
    id = generate_key(auditor)
    generate_key(successor)
    trust = [successor, here.key, auditor]

    def sign(key, outcome):
        with here.context() as context:
            push_verdict(context, path.manifest, outcome, here.url, key)

    sign(here.key, "reproduced")
    for _ in range(2):
        with there.refusing("unaudited", "by 0 of the 1 .* own signer"):
            there.pull(path, trust=trust, required_audits=1)
        # Nor with one key for a copy that it has pushed with another.
        here.push(path, key=successor)
    sign(auditor, "differs")
    for required in (0, 1):
        with there.refusing("disputed", id):
            there.pull(path, trust=trust, required_audits=required)
    sign(here.key, "differs")
    said = sites()("pull", "data", "--from", here.url, "--trust", f"{here.key}.pub").stderr
    assert "does not reproduce" in said


def test_a_verdict_that_cannot_be_read_is_not_taken_for_none(here, there, folder, http):
    here.push(path := here.add({"a": "text"}))
    http.target, http.faults = "/verdicts/", [400] * 9
    with there.refusing("cache-down"):
        there.pull(path, http.url)
    with here.context() as context:
        push_verdict(context, path.manifest, "differs", here.url, here.key)
    (file,) = folder.glob("verdicts/*/*/*/*/*.json")
    file.write_text(file.read_text().replace("differs", "reproduced"))
    with there.refusing("bad-signature"):
        there.pull(path)
