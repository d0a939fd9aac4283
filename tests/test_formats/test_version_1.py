"""What version 1 of each format looks like on users' disks. A failure here would be theirs too.

The lock file's fixture is among those that pin the ids.
"""

import json
import shutil
from pathlib import Path

import lmdb
import pytest
from msgspec import msgpack

from derivations.catalogue import Catalogue
from derivations.errors import Error
from derivations.file_hashing import file_digest
from derivations.plan.plan_builds import plan
from store.base.disk import remove_tree
from store.cache.format.signed_records import SignedVerdict, SourceRecord, read_signed
from store.cache.transfer.path_lookup import Caches
from store.gc.roots import list_roots
from store.objects.build_database import Index
from store.objects.generated_trees import read_tree_record
from store.objects.published_area import read_area
from store.objects.store_path import list_paths
from tests.support.driver import output_of
from tests.test_formats.frozen import thaw

FIXTURES = Path(__file__).with_name("1")


@pytest.fixture
def stored(tmp_path):
    yield lambda name, folder="stored": thaw(FIXTURES / f"{name}.jsonl", tmp_path / folder)
    remove_tree(str(tmp_path / "stored"))


def paths_in(root):
    return {path.name: path for path in list_paths(str(root))}


def test_a_store(stored, empty_store):
    paths = paths_in(stored("store", empty_store.root))
    assert empty_store.json("verify")["paths"] == len(paths) == 3
    assert paths["app"].manifest.provenance.method == "built"
    assert [site.package for site in paths["app"].tree["site"].sites] == ["app"]
    assert [used.path for used in paths["top"].manifest.references] == [paths["low"].path]
    with empty_store.context() as context:
        assert [root.paths for root in list_roots(context)] == [(paths["top"].path,)]
    empty_store("gc", "--older-than", "0s")
    assert sorted(paths_in(empty_store.root)) == ["low", "top"]


def test_an_index(stored, tmp_path):
    """Its root has no manifests, so the answers can only come from the index itself."""
    (folder := tmp_path / "root/.store/index").mkdir(parents=True)
    with lmdb.open(str(folder), lock=False) as database, database.begin(write=True) as transaction:
        for key, value in json.loads((FIXTURES / "index.json").read_text()).items():
            transaction.put(key.encode(), bytes.fromhex(value))
    state = {"format": 1, "blake3": file_digest(str(folder / "data.mdb"))}
    (folder / "state.json").write_text(json.dumps(state))
    index, app = Index(str(tmp_path / "root")), paths_in(stored("store"))["app"]
    assert index.built_with(app.manifest.build_key) == [app.path]
    assert index.last_build("el8_amd64_gcc13", "app") == app.manifest.provenance


def test_a_cache(stored, empty_store):
    cache = stored("cache")
    empty_store("pull", "top", "--from", cache, "--trust", cache / "key.pub")
    low = paths_in(empty_store.root)["low"]
    assert Path(low.location, "etc/link").read_text() == f"{low.location}/a"
    with empty_store.context() as context:
        caches = Caches(context, [str(cache)], [f"{cache}/key.pub"])
        (signer,) = caches.keys
        verdict = read_signed(caches.transports[0], SignedVerdict, low.path, signer, caches.keys)
        assert verdict.outcome == "imported"
        name = low.manifest.derivation.packages[0].sha256
        assert read_signed(caches.transports[0], SourceRecord, name, signer, caches.keys)
    packs = sorted((cache / "packs").iterdir())
    empty_store("keygen", key := cache.parent / "new.key")
    empty_store("push", low.location, "--to", cache, "--key", key)
    assert sorted((cache / "packs").iterdir()) == packs


def test_an_export(stored, empty_store):
    export = stored("export")
    low = paths_in(export)["low"]
    assert read_tree_record(str(export)).roots == (paths_in(export)["top"].path,)
    assert empty_store.json("verify", export)["paths"] == 2
    output_of(export / "bin/store-relocate", env={"PATH": "/usr/bin:/bin"})
    assert Path(low.location, "etc/site").read_text() == f"{low.location}/a"


def test_a_published_tree(stored, empty_store):
    area = stored("area")
    (release,) = read_area(str(area)).releases
    assert release.view == "now"
    assert sorted(release.paths) == [path.path for path in paths_in(area).values()]
    assert read_tree_record(str(area / "views/now")).roots == (paths_in(area)["top"].path,)
    assert empty_store.json("verify", area)["paths"] == 2


@pytest.mark.parametrize(
    ("name", "file", "read"),
    [
        ("store", "*/*/top/*/.store/manifest.json", lambda top: paths_in(top)["top"].manifest),
        ("export", ".store/view.msgpack", read_tree_record),
        ("area", ".store/area.json", read_area),
    ],
)
def test_a_newer_version_is_refused(stored, name, file, read):
    (found,) = (top := stored(name)).glob(file)
    found.chmod(0o644)
    found.write_bytes(msgpack.encode({"format": 9}) if "msgpack" in file else b'{"format": 9}')
    with pytest.raises(Error, match=rf"{found.name} has \w+ format 9") as caught:
        read(str(top))
    assert caught.value.hint == "upgrade store"


def test_a_newer_lock_file_is_refused(tmp_path):
    recipes = shutil.copytree(FIXTURES.parents[1] / "test_derivations/fixed", tmp_path / "recipes")
    (recipes / "imported-2.fixed.lock").write_text('{"format": 9}')
    with pytest.raises(Error, match="lock format 9"):
        plan(Catalogue([str(recipes)]), ["imported"], "fixed")
