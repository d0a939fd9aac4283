"""Many small paths move in few rounds of requests, and arrive as they would one by one."""

import contextlib
import os
import resource
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import msgspec
import pytest

from derivations.sources.hash_local_files import read_directory
from store import api
from store.base import disk
from store.cache.batches import RECORDS_A_BATCH
from store.cache.format.audit_verdicts import push_verdict
from store.cache.format.signing_keys import generate_key
from store.cache.transfer import push
from store.cache.transfer.path_lookup import Caches
from store.cache.transports.base_class_and_directory import Directory
from store.objects.generated_trees import PATH_RECORD, read_tree_record
from store.objects.local_store import NewPath
from store.objects.manifest import describe
from store.objects.store_path import closure_of, list_paths
from tests.support.caches import content_on_disk, noise
from tests.support.driver import opened, write_files
from tests.test_growth.graphs import register_all, write_project

COUNT = 30


@pytest.fixture
def graph(here, tmp_path):
    def make(shape):
        return opened(register_all(here, write_project(tmp_path / "project", shape, COUNT)))

    return make


@contextlib.contextmanager
def rounds():
    """Yields a list, which gets the paths of each round of lookups."""
    found, original = [], Caches.map

    def noting(caches, request, items):
        found.extend([items] if items else [])
        return original(caches, request, items)

    with mock.patch.object(Caches, "map", noting):
        yield found


def contents(site):
    return {path.path: content_on_disk(path.location) for path in list_paths(str(site.root))}


@pytest.mark.parametrize("shape", ["deep", "diamond"])
def test_waypoints_save_rounds_and_change_nothing(here, sites, graph, http, tmp_path, shape):
    here.push(top := graph(shape))
    with mock.patch.object(push, "_waypoints", lambda paths: {p.path: () for p in paths}):
        here.push(top, plain := str(tmp_path / "plain"))
    with rounds() as few:
        (quick := sites()).pull(top, http.url)
    with rounds() as many:
        (slow := sites()).pull(top, plain)
    assert len(few) <= 7 < COUNT / 2 <= len(many)
    assert contents(quick) == contents(slow)
    # The header, a record and a verdict for each path, all listings, and all files.
    assert len(http.requests) == 1 + 2 * len(contents(quick)) + 2


def test_a_new_verdict_or_a_lost_record_far_down_stops_the_pull(
    here, there, sites, graph, folder, key, tmp_path
):
    here.push(top := graph("deep"))
    there.pull(top)
    far = closure_of([top])[-17]
    generate_key(auditor := str(tmp_path / "auditor"))
    with here.context() as context:
        push_verdict(context, far.manifest, "differs", here.url, auditor)
    with (new := sites()).refusing("disputed", far.path):
        new.pull(top, trust=[key, auditor])
    next((folder / "paths" / far.path).glob("*.json")).unlink()
    with new.refusing("not-cached", far.path):
        new.pull(top)


def test_realise_pulls_many_goals_together(here, there, graph, http, key, tmp_path):
    here.push(graph("wide"))
    settings = {"pull_from": (http.url,), "trusted_keys": (f"{key}.pub",)}
    with there.context(project=str(tmp_path / "project"), **settings) as context:
        api.realise(context, api.Request([f"p{number}" for number in range(COUNT)]))
    assert len(contents(there)) == COUNT + 1
    assert sum("/packs/" in line for line in http.requests) == 2


def test_a_push_writes_each_record_after_those_of_its_dependencies(here, graph):
    written, original = [], Directory.write

    def noting(cache, name, data):
        if name.startswith("paths/") and name.endswith(".json"):
            path = name.removeprefix("paths/").rpartition("/")[0]
            assert {r.path for r in opened(here.root / path).manifest.references} <= set(written)
            original(cache, name, data)
            written.append(path)
        else:
            original(cache, name, data)

    with mock.patch.object(Directory, "write", noting):
        here.push(graph("diamond"))
    assert len(written) == COUNT + 2


@pytest.mark.parametrize("place", ["ranges", "whole"])
def test_scattered_files_of_one_pack_arrive(here, there, http, place):
    parts = [here.add({"file": noise(9000, n)}, f"part{n}") for n in range(5)]
    with here.context() as context:
        api.push(context, api.Request([part.location for part in parts]), here.url, here.key)
    wanted = api.Request([part.location for part in parts[::2]])
    with there.context() as context:
        api.pull(context, wanted, [http.url.replace("ranges", place)], [f"{here.key}.pub"])
    assert contents(there) == {part.path: part.manifest.content for part in parts[::2]}
    assert sum("/packs/" in line for line in http.requests) == {"ranges": 4, "whole": 2}[place]


@pytest.mark.parametrize(("shape", "syncs"), [("wide", 6), ("diamond", 20), ("deep", 35)])
def test_a_path_gets_its_name_only_after_its_references_are_on_the_disk(
    here, there, graph, monkeypatch, shape, syncs
):
    here.push(top := graph(shape))
    named, lasting, synced, rename = set(), set(), [], os.rename

    def renaming(source, target):
        if (path := target.removeprefix(f"{there.root}/")) in references:
            assert references[path] <= lasting
            named.add(path)
        rename(source, target)

    def syncing(below):
        synced.append(below)
        lasting.update(path for path in named if f"{there.root}/{path}".startswith(f"{below}/"))

    references = {p.path: {r.path for r in p.manifest.references} for p in closure_of([top])}
    monkeypatch.setattr(os, "rename", renaming)
    monkeypatch.setattr(disk, "sync_directory", syncing)
    monkeypatch.setattr(disk, "sync_file_system", lambda _: syncing(there.root))
    there.pull(top)
    assert lasting == references.keys()
    assert len(synced) == syncs


def test_a_pull_that_waits_for_a_build_first_registers_what_is_ready(here, there, graph):
    here.push(top := graph("deep"))
    *_, below, busy, _ = closure_of([top])
    with there.context() as context, ThreadPoolExecutor(1) as thread:
        with context.store.making(busy.path):
            pulling = thread.submit(there.pull, top)
            deadline = time.monotonic() + 60
            while not (there.root / below.path).exists():
                assert time.monotonic() < deadline
                time.sleep(0.05)
            assert not (there.root / top.path).exists()
        pulling.result()
    assert contents(there).keys() == {path.path for path in closure_of([top])}


def test_a_full_batch_is_pulled_under_a_low_limit_of_open_files(here, there, tmp_path):
    project = write_project(tmp_path / "project", "wide", RECORDS_A_BATCH)
    here.push(top := opened(register_all(here, project)))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        there.pull(top)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert contents(there).keys() == {path.path for path in closure_of([top])}


@pytest.mark.parametrize("already", [0, 1])
def test_paths_that_are_registered_together_are_as_those_registered_alone(sites, graph, already):
    """The last path finds its Python by a link in the second, which leads into the first."""
    originals = closure_of([graph("deep")])[:3]

    def register(groups):
        with (site := sites()).context() as context:
            outs = [write_files(site.folder / path.name, {"bin/x": "x"}) for path in originals]
            shutil.copy(shutil.which("true"), outs[0] / "bin/real")
            (outs[1] / "bin/python3").symlink_to("../.store/deps/base/bin/real")
            (outs[2] / "bin/x").chmod(0o555)
            paths = []
            for out, old in zip(outs, (path.manifest for path in originals), strict=True):
                tree = read_directory(str(out), keep_links=["*"]).tree
                manifest = describe(old.derivation, tree, old.provenance)
                manifest = msgspec.structs.replace(manifest, references=old.references)
                paths.append(NewPath(str(out), manifest, tree))
            made = [p for group in groups for p in context.store.register_all(paths[group])]
        return [read_tree_record(path.location, PATH_RECORD).tree for path in made]

    alone = register([slice(0, 1), slice(1, 2), slice(2, 3)])
    assert ".store/python/bin/python3" in alone[2]
    assert register([slice(0, already), slice(already, 3)]) == alone
