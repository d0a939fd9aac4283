"""Many small paths move in few rounds of requests, and arrive as they would one by one."""

import contextlib
from unittest import mock

import pytest

from store import api
from store.cache.format.audit_verdicts import push_verdict
from store.cache.format.signing_keys import generate_key
from store.cache.transfer import push
from store.cache.transfer.path_lookup import Caches
from store.cache.transports.base_class_and_directory import Directory
from store.objects.store_path import closure_of, list_paths
from tests.support.caches import content_on_disk, noise
from tests.support.driver import opened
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
