"""The history of a name in a cache, and going back in it."""

import pytest

from store import api
from tests.support.caches import call, clock, new_key, problems, prune


@pytest.fixture
def paths(here):
    made = [here.add({"a": str(number)}) for number in range(3)]
    for path in made:
        here.push(path)
    return [path.path for path in made]


def states(site, url="", **options):
    releases = call(site, api.history, "data", url or site.url, **options)
    return [(release.paths[0], release.state) for release in releases]


def roll_back(site, to="", key="", **options):
    done = call(site, api.rollback, "data", site.url, to[-32:], key=key or site.key, **options)
    return done.release.paths[0]


def test_rollbacks_go_back_one_release_at_a_time(there, sites, paths, http):
    assert roll_back(there, dry_run=True) == paths[1]
    assert sites().pull_name("data") == paths[2]
    with clock(-3600):
        assert [roll_back(there) for _ in range(2)] == [paths[1], paths[0]]
    assert sites().pull_name("data", http.url) == paths[0]
    expected = [(paths[0], "current"), (paths[1], "withdrawn"), (paths[2], "withdrawn")]
    assert states(there) == states(there, http.url) == expected
    with there.refusing("no-release"):
        roll_back(there)
    assert roll_back(there, paths[2]) == sites().pull_name("data") == paths[2]
    assert problems(there) == []


def test_the_commands(there, paths, key, folder):
    words = ("data", "--from", folder, "--trust", f"{key}.pub")
    assert there("rollback", *words, "--key", key).stdout == f"{paths[1][-32:-20]}\n"
    lines = [line.split() for line in there("history", *words).stdout.splitlines()]
    assert [line[3] for line in lines] == ["current", "withdrawn", "earlier"]
    assert "--wait has no effect" in there("rollback", *words, "--wait", "1s", code=2).stderr
    assert "nothing named other" in there("history", "other", *words[1:], code=1).stderr


def test_a_prune_keeps_what_was_gone_back_to_and_history_shows_the_rest(there, paths):
    roll_back(there)
    assert prune(there, keep=1).kept == [paths[1]]
    assert states(there) == [(paths[1], "current"), (paths[2], "pruned"), (paths[0], "pruned")]
    with there.refusing("no-release", "pruned"):
        roll_back(there)
    assert states(there)[0] == (paths[1], "current")


def test_a_key_that_users_do_not_trust_is_refused(there, paths, tmp_path):
    with there.refusing("untrusted"):
        roll_back(there, key=new_key(tmp_path))
    assert states(there)[0] == (paths[2], "current")


def test_a_strangers_push_and_rollback_do_not_count(here, there, paths, tmp_path):
    stranger = new_key(tmp_path)
    here.push(here.add({"a": "theirs"}), key=stranger)
    roll_back(there, paths[0], key=stranger, trust=[there.key, stranger])
    assert [state for _, state in states(there)] == ["current", "earlier", "earlier"]
    assert roll_back(there) == paths[1]


def test_after_a_fork_the_release_must_be_named(here, there, paths, folder, tmp_path):
    call(here, api.cache_copy, str(folder), other := str(tmp_path / "other"))
    here.push(here.add({"a": "ours"}))
    here.push(here.add({"a": "theirs"}), other)
    call(here, api.cache_copy, other, str(folder))
    assert [state for _, state in states(there)].count("current") == 2
    with there.refusing("forked-name"):
        roll_back(there)
    assert roll_back(there, paths[2]) == there.pull_name("data") == paths[2]


def test_each_platform_is_rolled_back_by_itself(here, there, paths, tmp_path):
    others = []
    for number in range(2):
        (tmp_path / "tree").mkdir(exist_ok=True)
        (tmp_path / "tree/a").write_text(str(number))
        words = ("--name", "data", "--version", "1", "--platform", "deb13_amd64_gcc14")
        others.append(here("add", tmp_path / "tree", *words).stdout.strip())
        here("push", others[-1], "--to", here.url, "--key", here.key)
    with there.refusing("ambiguous"):
        roll_back(there)
    assert roll_back(there, platform="el8_amd64_gcc13") == paths[1]
    assert others[1].endswith(there.pull_name("data", platform="deb13_amd64_gcc14"))
    assert [state for _, state in states(there)].count("withdrawn") == 1
