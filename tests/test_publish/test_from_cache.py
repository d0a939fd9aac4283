"""A publisher that has a cache and a key, and neither recipes nor a sandbox."""

import pytest

from store.cache.format.signing_keys import generate_key
from store.objects.published_area import read_area
from store.objects.store_path_syntax import name_of
from tests.support.driver import output_of


@pytest.fixture
def pushed(site, tmp_path):
    generate_key(key := str(tmp_path / "site.key"))
    site("push", "greet", "--to", tmp_path / "signed", "--key", key)
    return ["--from", tmp_path / "signed", "--trust", f"{key}.pub"]


@pytest.fixture
def publisher(empty_store, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    empty_store.recipes, empty_store.cache = empty, tmp_path / "no-downloads"
    empty_store.env["PATH"] = str(empty)
    return empty_store


def test_a_name_or_a_store_path_is_enough(publisher, pushed, built, area):
    assert (
        "new: 2 packages"
        in publisher("publish", "greet", *pushed, "--to", area, "--dry-run").stdout
    )
    assert not area.exists()
    publisher("publish", "greet@1.0", *pushed, "--to", area, "--view", "main")
    assert output_of(area / "views/main/bin/greet") == "hello old"
    again = publisher.json("publish", built.old, *pushed, "--to", area, "--view", "main")
    assert not again["changed"]


def test_the_caches_name_counts_and_not_a_recipes(publisher, pushed, built, area):
    publisher.recipe("greet", "exit 1")
    assert publisher("publish", "greet", *pushed, "--to", area).stdout == f"{area}/{built.old}\n"
    failed = publisher("publish", "gcc", *pushed, "--to", area, code=1)
    assert "has nothing named gcc" in failed.stderr


def test_what_cannot_be_honoured_publishes_nothing(publisher, site, pushed, area, tmp_path):
    generate_key(other := str(tmp_path / "other.key"))
    for store, words, code, expected in (
        (publisher, [*pushed[:3], f"{other}.pub"], 1, "which is not trusted"),
        (site, [*pushed[:3], f"{other}.pub"], 1, "which is not trusted"),
        (publisher, [*pushed, "--platform", "deb13_amd64_gcc14"], 1, "is not for deb13"),
        (publisher, [*pushed, "--set", "greet.whom=new"], 2, "--set has no effect with --from"),
        (publisher, pushed[2:], 2, "--trust has no effect without --from"),
    ):
        assert expected in store("publish", "greet", *words, "--to", area, code=code).stderr
    assert not area.exists()


def test_build_tools_come_from_the_cache_too(publisher, store, area, tmp_path):
    store.recipe("cached-tool", "touch $out/tool")
    store.recipe("cached-user", "touch $out/user", tools=["cached-tool"])
    store("realise", "cached-user")
    generate_key(key := str(tmp_path / "site.key"))
    store("push", "cached-user", "cached-tool", "--to", tmp_path / "signed", "--key", key)
    words = ["--from", tmp_path / "signed", "--trust", f"{key}.pub", "--build-requires"]
    assert "no bubblewrap" in publisher("publish", "cached-user", *words, "--to", area).stderr
    (release,) = read_area(str(area)).releases
    assert set(map(name_of, release.paths)) == {"cached-tool", "cached-user"}
