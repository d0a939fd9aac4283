"""Listing, verifying, pruning and copying a cache, and moving it to a new key."""

import json
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import zstandard

from derivations.errors import Error
from store import api
from store.cache.format.audit_verdicts import push_verdict
from store.cache.transports import push_and_prune_locks
from store.cache.transports.open_by_address import open_writable
from store.settings import Settings
from tests.support.cache_records import read_body
from tests.support.caches import (
    DAY,
    Site,
    call,
    clock,
    flip_byte,
    new_key,
    noise,
    packs_in,
    problems,
    prune,
)


def revisions(site, count, url=""):
    """Each replaces one of eight files, so every pack but the last comes to be partly used."""
    files, paths = {f"f{n}": noise(9000, n) for n in range(8)}, []
    for number in range(count):
        files |= {f"f{number % 8}": noise(9000, 100 + number), "own": noise(3000, 900 + number)}
        site.push(path := site.add(files, version=f"{number}~rc+1"), url)
        paths.append(path)
    return paths


def size_of(folder):
    return sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())


def test_a_prune_keeps_the_last_and_the_named_and_repacks_them(here, sites, folder, tmp_path):
    paths = revisions(here, 12)
    before = sorted(folder.rglob("*"))
    options = {"keep": 2, "names": ["data@8~rc+1"]}
    planned = prune(here, dry_run=True, **options)
    assert sorted(folder.rglob("*")) == before
    done, kept = prune(here, **options), [paths[8], *paths[-2:]]
    assert done.kept == planned.kept == sorted(path.path for path in kept)
    assert done.repacked and abs(done.left - planned.left) < done.left / 20
    for path in kept:
        here.push(path, str(tmp_path / "fresh"))
        sites().pull(path)
    assert size_of(folder) - size_of(folder / "history") < 1.1 * size_of(tmp_path / "fresh")
    assert problems(here) == []
    assert prune(here, **options).freed == 0
    assert here.push(paths[-1]).bytes_sent == 0
    assert here.push(paths[0]).moved
    sites().pull(paths[0])


def test_by_default_a_prune_keeps_thirty_days_and_each_names_last_push(here):
    old, recent, last = (here.add({"a": text}) for text in "123")
    with clock(-31 * DAY):
        here.push(old)
        here.push(other := here.add({"a": "text"}, "other"))
    here.push(recent)
    here.push(last)
    assert prune(here).removed == [old.path]
    assert prune(here, older_than=0, drop=["other"]).removed == sorted([recent.path, other.path])
    assert [row.path for row in call(here, api.cache_list, here.url)] == [last.path]


def test_a_prune_leaves_strangers_paths_and_dissent_and_stops_at_a_garbled_record(
    here, there, folder, tmp_path
):
    first, second, _ = revisions(here, 3)
    theirs = here.add({"f7": noise(9000, 7)}, "theirs")
    here.push(theirs, key=(stranger := new_key(tmp_path)))
    with here.context() as context:
        push_verdict(context, first.manifest, "differs", here.url, stranger)
        push_verdict(context, second.manifest, "reproduced", here.url, stranger)
    (record,) = (folder / "paths" / second.path).glob("*.json")
    sound = record.read_bytes()
    record.write_bytes(sound[:-9])
    with pytest.raises(Error, match=f"nothing was pruned.*{record.name}"):
        prune(here, keep=1)
    record.write_bytes(sound)
    assert len(prune(here, keep=1, drop=["theirs"]).removed) == 2
    there.pull(theirs, trust=[stranger])
    assert [file.parent.name for file in folder.glob("verdicts/**/*.json")] == [
        Path(first.path).name
    ]


def test_damaged_content_is_found_and_is_neither_repacked_nor_copied(here, folder, http, tmp_path):
    *_, last = revisions(here, 2)
    assert problems(here) == problems(here, http.url) == []
    flip_byte(pack := packs_in(folder)[0], 40000)
    assert problems(here) == problems(here, http.url, "data") == ["cache-damaged"]
    assert prune(here, keep=1).problems and pack.exists()
    copied = call(here, api.cache_copy, here.url, str(tmp_path / "copy"))
    assert (copied.copied, len(copied.problems)) == ([], 1)
    pack.unlink()
    assert problems(here) == ["cache-incomplete"]
    here.push(last)
    assert problems(here) == []
    assert problems(here, trust=[new_key(tmp_path)]) == ["untrusted"]
    shutil.rmtree(folder / "paths")
    assert (
        "which data names"
        in here("cache", "verify", folder, "--trust", f"{here.key}.pub", code=1).stdout
    )


def test_a_false_move_cannot_change_what_is_pulled(here, there, folder):
    one, two = (here.add({"a": text}) for text in "12")
    for path in (one, two):
        here.push(path)
    first, second = (next((folder / "paths" / p.path).glob("*.json")) for p in (one, two))
    own, other = (json.loads(read_body(file)) for file in (first, second))
    moved = json.dumps([own["listing"], other["files"]])
    first.write_text(f'{first.read_text()[:-1]},"moved":{moved}}}')
    with there.refusing("cache-damaged", "does not have the digest"):
        there.pull(one)


def test_a_copy_keeps_signatures_names_verdicts_and_order(here, sites, http, s3, tmp_path):
    paths, auditor = revisions(here, 4), new_key(tmp_path)
    with here.context() as context:
        push_verdict(context, paths[2].manifest, "differs", here.url, auditor)
    assert call(here, api.cache_copy, http.url, s3.url, ["data@2~rc+1"]).copied == [paths[2].path]
    with (there := sites()).refusing("disputed"):
        there.pull(paths[2], s3.url, trust=[here.key, auditor])
    assert len(call(here, api.cache_copy, http.url, s3.url).copied) == 3
    assert call(here, api.cache_copy, http.url, s3.url).bytes_sent == 0
    assert call(here, api.cache_list, s3.url) == call(here, api.cache_list, http.url)
    assert prune(here, s3.url, keep=2).kept == sorted(path.path for path in paths[2:])
    assert problems(here, s3.url) == []
    there.pull(paths[3], s3.url)


def test_a_new_key_strands_nobody_and_a_repair_moves_no_name(here, sites, tmp_path):
    old, new = revisions(here, 2)
    key = new_key(tmp_path)
    here.push(old, repair=True)
    here.push(old, key=key, repair=True)
    assert sites().pull_name("data", trust=[key, here.key]) == new.path
    assert call(here, api.cache_copy, here.url, here.url, key=key).copied == [new.path]
    assert prune(here, keep=1).removed == [old.path]
    for trusted in (key, here.key):
        assert sites().pull_name("data", trust=[trusted]) == new.path
    here.push(old)
    assert sites().pull_name("data") == old.path


def test_a_repair_with_a_new_key_serves_users_of_the_old_one(here, there, folder, tmp_path):
    _, path = revisions(here, 2)
    flip_byte(packs_in(folder)[0], 40000)
    assert here.push(path, key=new_key(tmp_path), repair=True).moved
    there.pull(path)


@pytest.mark.parametrize("before", [0, 1], ids=["listing", "files"])
def test_a_pull_follows_content_that_a_prune_moves(here, there, http, folder, before):
    *_, last = revisions(here, 2)
    first = packs_in(folder)[0]
    http.target, http.faults = "/packs/", [None] * before + [lambda: prune(here, keep=1)]
    there.pull(last, http.url)
    assert not first.exists()


def test_a_prune_waits_for_a_push_that_builds_on_what_would_go(here, sites, s3):
    first, *_ = revisions(here, 9, s3.url)
    late = here.add({f"f{n}": noise(9000, n) for n in range(1, 8)}, "late")
    pruner, waits, pruned = sites(), threading.Event(), []

    def run_prune():
        with pruner.context() as context:
            context.reporter.event = lambda *_: waits.set()
            retention, trust = api.Retention(keep=1), [f"{here.key}.pub"]
            return api.cache_prune(context, s3.url, retention, trust)

    with ThreadPoolExecutor() as pool:
        s3.target = "PUT /builds/" + s3.url.split("/")[3] + "/a%20b/paths/"
        s3.faults = [lambda: (pruned.append(pool.submit(run_prune)), waits.wait(60))]
        assert here.push(late, s3.url).bytes_sent < 9000
        assert waits.is_set() and first.path in pruned[0].result().removed
    sites().pull(late, s3.url)


def test_a_lease_is_waited_for_until_it_runs_out_and_its_holder_then_stops(
    here, folder, monkeypatch
):
    here.push(path := here.add({"a": "text"}))
    (folder / "leases").mkdir()
    (lease := folder / f"leases/prune-{'0' * 32}-1-{'0' * 8}").touch()
    monkeypatch.setattr(
        time, "sleep", lambda _: os.utime(lease, (0, time.time() - push_and_prune_locks.EXPIRY - 9))
    )
    here.push(path)
    assert not lease.parent.exists()
    cache, now = open_writable(here.url, Settings()), time.time()
    with here.context() as context, push_and_prune_locks.leased(context, cache, "prune"):
        monkeypatch.setattr(time, "time", lambda: now + push_and_prune_locks.EXPIRY)
        with pytest.raises(Error, match="could not renew"):
            cache.delete("cache.json")


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (["list", "CACHE", "--keep", "1"], "no effect"),
        (["copy", "CACHE"], "two caches"),
        (["prune", "CACHE", "dat"], "did you mean data"),
        (["prune", "http://127.0.0.1/cache"], "can only be read"),
    ],
)
def test_bad_usage_is_refused(here, words, problem):
    here.push(here.add({"a": "text"}))
    words = [word.replace("CACHE", here.url) for word in words]
    assert problem in here("cache", *words, "--trust", f"{here.key}.pub", code=2).stderr


@pytest.mark.large
def test_fifty_revisions_of_a_stack_on_s3(new_store, sites, s3, key, tmp_path):
    """Three built packages of Python's own modules, pruned beside a push and a pull."""
    builder, fresh = Site(tmp_path, key, s3.url), s3.url.replace("/a b", "/fresh")
    builder.root, library = new_store("shell").root, Path(os.__file__).parent
    parts = {"low": "asyncio", "middle": "email", "top": "unittest"}
    files = {
        n: {f.name: f.read_bytes() for f in (library / d).glob("*.py")} for n, d in parts.items()
    }

    def build(number):
        for depth, (name, every) in enumerate({"low": 7, "middle": 3, "top": 1}.items()):
            if number % every == 0:
                file = sorted(files[name])[number % len(files[name])]
                files[name][file] += f"# {noise(20000, number).hex()}\n".encode()
            requires = list(parts)[depth - 1 : depth] if depth else []
            builder.recipe(name, f"cp -r . $out/{name}", files=files[name], requires=requires)
        with builder.context() as context:
            return api.realise(context, api.Request(["top"]))[0]

    def size(url):
        return sum(item["size"] for item in open_writable(url, Settings())._store.list().collect())

    paths = [build(number) for number in range(51)]
    for path in paths[:50]:
        builder.push(path)
    before, trust = size(s3.url), ["--trust", f"{key}.pub"]
    pruning = sites().start("cache", "prune", s3.url, "--keep", "5", *trust)
    cache, pulls = open_writable(s3.url, Settings()), 0
    while pruning.poll() is None and not cache.times("leases"):
        time.sleep(0.02)
    with ThreadPoolExecutor() as pool:
        pushing = pool.submit(builder.push, paths[50])
        while pruning.poll() is None:
            sites().pull(paths[49], s3.url)
            pulls += 1
        pushing.result()
    said = pruning.communicate()
    assert pruning.returncode == 0 and pulls, said
    listed = [row.path for row in call(builder, api.cache_list, s3.url, ["top"])]
    assert listed == [path.path for path in paths[45:]]
    assert problems(builder, s3.url) == []
    for path in paths[45:]:
        builder.push(path, fresh)
        sites().pull(path, s3.url)
    print(f"{before} B pruned to {size(s3.url)}; a fresh cache has {size(fresh)}; {pulls} pulls")
    assert size(s3.url) < 1.1 * size(fresh)


def test_a_copy_compresses_no_file_again(here, there, folder, tmp_path, monkeypatch):
    here.push(path := here.add({"large": noise(100, 1) * 100_000, "small": "text " * 100}))
    compressed, real = [], zstandard.ZstdCompressor

    class Counting:
        def __init__(self, **options):
            self._compressor = real(**options)

        def compress(self, data):
            compressed.append(len(data))
            return self._compressor.compress(data)

    monkeypatch.setattr(zstandard, "ZstdCompressor", Counting)
    call(here, api.cache_copy, here.url, url := str(tmp_path / "copy"))
    # Only a frame that is too short to shrink is not kept.
    (record,) = (folder / "paths" / path.path).glob("*.json")
    assert sum(compressed) < 1000 + len(read_body(record))
    assert {p.name for p in packs_in(tmp_path / "copy")} == {p.name for p in packs_in(folder)}
    there.pull(path, url)


def test_a_copy_has_the_same_files_whether_or_not_its_frames_can_be_sent_as_they_are(
    here, there, tmp_path
):
    texts = {f"f{number}": f"text {number} " * 100 for number in range(4)}
    here.push(here.add({"f1": texts["f1"], "other": "other " * 100}, version="1"))
    here.push(last := here.add(texts, version="2"))
    here.push(alone := here.add({"a": "a " * 100, "b": "b " * 100}, name="alone"))
    url = str(tmp_path / "copy")
    assert call(here, api.cache_copy, here.url, url, [last.path, alone.path]).problems == []
    assert problems(here, url) == []
    for path in (last, alone):
        there.pull(path, url)


def test_a_sound_frame_with_other_content_is_not_copied(here, folder, tmp_path):
    here.push(here.add({"small": (good := "good " * 100)}))
    frame, forged = (zstandard.compress(text.encode()) for text in (good, "evil " * 100))
    (pack,) = (pack for pack in packs_in(folder) if frame in pack.read_bytes())
    assert len(forged) == len(frame)
    pack.chmod(0o644)
    pack.write_bytes(pack.read_bytes().replace(frame, forged))
    assert problems(here) == ["cache-damaged"]
    copied = call(here, api.cache_copy, here.url, str(tmp_path / "copy"))
    assert (copied.copied, len(copied.problems)) == ([], 1)
    assert list(tmp_path.glob("copy/packs/*")) == []
