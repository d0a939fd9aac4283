"""The history of a view, and going back in it."""

import shutil

import pytest

from derivations.errors import Error
from store import api
from store.base import disk
from store.objects.published_area import read_area
from store.publish.cvmfs_repository import Repository
from tests.support.driver import output_of
from tests.support.killing import killed_at, listing
from tests.test_publish.stand_in import R


@pytest.fixture
def ids(site, built, area):
    """The ids of three releases of `main`, oldest first."""
    for paths in ([built.old], [built.old, built.lib], [built.new]):
        site.publish(area, *paths, view="main")
    return [release.key for release in read_area(str(area)).releases]


def states(site, area):
    return [(r["id"], r["state"]) for r in site.json("history", "main", "--from", area)]


def roll_back(site, area, to=""):
    with site.context() as context:
        return api.rollback(context, "main", str(area), to).release.id


def test_a_rollback_needs_no_recipes_and_no_store(empty_store, area, ids):
    shutil.rmtree(empty_store.recipes)
    empty_store.recipes.mkdir()
    lines = empty_store("history", "main", "--from", area).stdout.splitlines()
    assert [line.split()[0] for line in lines] == [id[:12] for id in reversed(ids)]
    assert "current" in lines[0] and "greet@1.0, greeting@1.0" in lines[1]
    assert "differs" not in lines[0] and lines[1].endswith("differs in greet@1.0")
    before = listing(area)
    assert empty_store("rollback", "main", "--from", area, "--dry-run").stdout == f"{ids[1][:12]}\n"
    assert listing(area) == before
    assert empty_store("rollback", "main", "--from", area).stdout == f"{ids[1][:12]}\n"
    assert output_of(area / "views/main/bin/greet") == "hello old"
    empty_store("verify", area)


def test_a_second_rollback_goes_further_back_and_can_be_undone(site, area, ids):
    assert [roll_back(site, area) for _ in range(2)] == [ids[1], ids[0]]
    assert states(site, area) == [(ids[0], "current"), (ids[1], "withdrawn"), (ids[2], "withdrawn")]
    assert "no earlier release" in site("rollback", "main", "--from", area, code=1).stderr
    assert roll_back(site, area, ids[2][:8]) == ids[2]
    assert output_of(area / "views/main/bin/greet") == "hello new"
    assert roll_back(site, area) == ids[0]


def test_publishing_a_withdrawn_release_again_restores_it(site, built, area, ids):
    roll_back(site, area, ids[0])
    site.publish(area, built.new, view="main")
    assert states(site, area) == [(ids[2], "current"), (ids[0], "earlier"), (ids[1], "withdrawn")]


def test_retiring_keeps_the_release_that_was_gone_back_to(site, area, ids):
    roll_back(site, area, ids[0])
    site.retire(area, keep=1)
    assert states(site, area) == [(ids[0], "current")]
    assert output_of(area / "views/main/bin/greet") == "hello old"


def test_the_default_view_of_install_sh_stays(site, built, area, ids):
    site.publish(area, built.new, view="other")
    script = (area / "install.sh").read_bytes()
    roll_back(site, area)
    assert (area / "install.sh").read_bytes() == script


@pytest.mark.parametrize("lost", ["{old}", ".versions/{id}", ".versions/{id}/init.sh"])
def test_a_damaged_release_is_not_switched_to(site, built, area, ids, lost):
    disk.remove_tree(str(area / lost.format(old=built.old, id=ids[1])))
    before = listing(area)
    with pytest.raises(Error) as caught:
        roll_back(site, area)
    assert caught.value.reason == "damaged" and listing(area) == before
    assert len(states(site, area)) == 3


def test_a_killed_rollback_goes_to_the_same_release_when_run_again(site, area, ids):
    step = 0
    while killed_at(step, lambda: roll_back(site, area), area):
        assert output_of(area / "views/main/bin/greet") in ("hello old", "hello new")
        has_ended = read_area(str(area)).views["main"].key == ids[1]
        assert has_ended or roll_back(site, area) == ids[1]
        roll_back(site, area, ids[2])
        step += 1
    assert step > 6


def test_on_cvmfs_it_is_one_transaction(server, site, built):
    server.publish(built.old, view="main")
    server.publish(built.new, view="main")
    server.calls()
    with site.context() as context:
        api.rollback(context, "main", Repository(context, R))
    assert server.calls() == ["transaction", "publish"]
    assert output_of(server.client / "views/main/bin/greet") == "hello old"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("rollback mian --from area", "did you mean main"),
        ("rollback main --from area --to xyz", "no releases of main"),
        ("rollback main --from area --key k", "--key has no effect"),
        ("history main --from area/views/main", "no published area"),
        ("history main --from absent", "does not exist"),
        ("history ../x --from area", "cannot be named"),
    ],
)
def test_bad_input(site, area, ids, words, said):
    assert said in site(*words.split(), code=2, cwd=area.parent).stderr
