"""A prune or a copy acts only on a whole picture of the cache."""

import shutil

import pytest

from derivations.errors import Error
from store import api
from store.cache.format.audit_verdicts import push_verdict
from tests.support.caches import call, clock, new_key, noise, problems, prune


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def test_a_forbidden_record_stops_a_prune_and_a_copy(here, there, s3, tmp_path):
    here.push(archived := here.add({"a": noise(9000)}, "archived"), s3.url)
    here.push(here.add({"a": "text"}), s3.url)
    s3.target, s3.faults = (
        f"GET /builds/{s3.url.split('/')[3]}/a%20b/paths/{archived.path}",
        [403] * 9,
    )
    with pytest.raises(Error, match=f"{archived.path}.*reading it is forbidden"):
        prune(here, s3.url)
    with pytest.raises(Error, match="reading it is forbidden"):
        call(here, api.cache_copy, s3.url, str(tmp_path / "copy"))
    s3.faults = []
    there.pull(archived, s3.url)


def test_a_forbidden_verdict_stops_a_pull(here, there, server):
    here.push(path := here.add({"a": "text"}), server.to)
    server.target, server.faults = "/verdicts/", [403] * 9
    with there.refusing("cache-down", "reading it is forbidden"):
        there.pull(path, server.url)


def test_records_behind_a_link_to_nothing_are_not_absent(here, folder, tmp_path):
    here.push(here.add({"a": "text"}))
    (folder / "paths").rename(tmp_path / "unmounted")
    (folder / "paths").symlink_to(tmp_path / "mount")
    before = files_in(folder)
    with pytest.raises(Error, match="link that leads to nothing"):
        prune(here, drop=["data"])
    assert files_in(folder) == before


def test_a_lost_last_release_stops_a_prune_and_is_a_problem_of_a_copy(here, folder, tmp_path):
    for text in "12":
        here.push(last := here.add({"a": text}))
    shutil.rmtree(folder / "paths" / last.path)
    before = files_in(folder)
    with pytest.raises(Error, match=r"nothing was pruned.*which data names"):
        prune(here, keep=1)
    assert files_in(folder) == before
    assert call(here, api.cache_copy, here.url, str(tmp_path / "copy")).problems
    prune(here, drop=["data"])
    assert problems(here) == []


@pytest.mark.parametrize("change", ["release", "name", "verdict"])
def test_a_listing_that_is_behind_gives_no_mirror(here, folder, http, tmp_path, change):
    here.push(path := here.add({"a": "1"}))
    behind = (listing := folder / "store-contents.json.zst").read_bytes()
    if change == "verdict":
        with here.context() as context:
            push_verdict(context, path.manifest, "differs", here.url, new_key(tmp_path))
    else:
        here.push(here.add({"a": "2"}, "data" if change == "release" else "other"))
    listing.write_bytes(behind)
    with pytest.raises(Error, match="out of date"):
        call(here, api.cache_copy, http.url, str(tmp_path / "copy"))


def test_a_listing_without_a_digest_is_held_against_the_names(here, folder, http, tmp_path):
    here.push(here.add({"a": "1"}))
    behind = (listing := folder / "store-contents.json.zst").read_bytes()
    here.push(here.add({"a": "2"}))
    listing.write_bytes(behind)
    (folder / "store-contents.digest").unlink()
    with pytest.raises(Error, match="out of date"):
        call(here, api.cache_copy, http.url, str(tmp_path / "copy"))


def test_a_path_whose_verdict_is_cut_short_is_held_back(here, there, folder, tmp_path):
    first, second = (here.add({"a": text}) for text in "12")
    here.push(first)
    here.push(second)
    with here.context() as context:
        push_verdict(context, second.manifest, "differs", here.url, new_key(tmp_path))
    (verdict,) = folder.glob("verdicts/**/*.json")
    verdict.write_bytes(verdict.read_bytes()[:-9])
    done = call(here, api.cache_copy, here.url, mirror := str(tmp_path / "copy"))
    assert done.copied == [first.path] and "held back" in done.problems[-1].message
    assert there.pull_name("data", mirror) == first.path


def test_a_mirror_gets_the_later_verdict_whatever_the_auditors_clock(here, there, tmp_path):
    here.push(path := here.add({"a": "text"}))
    auditor, mirror = new_key(tmp_path), str(tmp_path / "copy")
    for outcome, skew in (("reproduced", 300), ("differs", 0)):
        with clock(skew), here.context() as context:
            push_verdict(context, path.manifest, outcome, here.url, auditor)
        call(here, api.cache_copy, here.url, mirror)
    with there.refusing("disputed"):
        there.pull(path, mirror, trust=[here.key, auditor])
