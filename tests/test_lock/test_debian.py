"""Debian's version order, and solving across suites."""

import itertools
import random
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from store.registries.debian.package_index import Package, PackageIndex
from store.registries.debian.resolver import NoSolutionError, Wish, choose_packages
from store.registries.debian.versions_and_dependency_syntax import compare, parse
from tests.test_imports.registries import DebianArchive

versions = st.from_regex(r"([01]:)?[0-2][0-2a.+~]{0,3}(-[0-2a+~]{1,2})?", fullmatch=True)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(versions, versions)
def test_version_order_is_dpkgs(left, right):
    relation = {-1: "lt", 0: "eq", 1: "gt"}[compare(left, right)]
    assert subprocess.run(["dpkg", "--compare-versions", left, relation, right]).returncode == 0


def package(name, version="1", suite="stable", **fields):
    return Package(name, version, suite, "", f"{name}{version}", 0, **fields)


def solve(packages, *wanted, **options):
    archive = PackageIndex(packages, ["stable", "sid", "experimental"])
    chosen = choose_packages(archive, Wish(wanted, **options))
    return " ".join(sorted(f"{p.name}{p.version}" for p in chosen))


PACKAGES = [
    package("libc", "1"),
    package("libc", "2", "sid", breaks="tool (<< 2)"),
    package("tool", "1", depends="libc, awk"),
    package("tool", "2", "sid", depends="libc (>= 2), awk"),
    package("gawk", provides="awk"),
    package("gpu", "1", "sid", depends="libc (>= 2)"),
]


def test_the_first_suite_is_used_until_something_needs_more():
    assert solve(PACKAGES, "tool") == "gawk1 libc1 tool1"
    assert solve(PACKAGES, "tool", "gpu", omit=["awk"]) == "gpu1 libc2 tool2"
    assert solve(PACKAGES, "tool", prefer=["libc/sid"]) == "gawk1 libc2 tool2"
    assert solve(PACKAGES, "gawk", prefer=["libc/sid"]) == "gawk1"
    assert solve(PACKAGES, "libc", earlier=["libc2"]) == "libc2"


def test_an_alternative_of_the_first_suite_beats_any_of_a_later_one():
    packages = [package("app", depends="new | old"), package("new", suite="experimental")]
    assert solve([*packages, package("old")], "app") == "app1 old1"
    packages += [package("new", "0", depends="absent"), package("old")]
    assert solve(packages, "app") == "app1 old1"


def test_held_packages_stay_and_a_clash_is_explained():
    assert solve(PACKAGES, "gawk", held=PACKAGES[:1]) == "gawk1"
    assert solve(PACKAGES, "tool", held=PACKAGES[1:2]) == "gawk1 libc2 tool2"
    with pytest.raises(NoSolutionError, match=r"top 1 -> gpu 1 needs libc \(>= 2\)") as caught:
        solve([*PACKAGES, package("top", depends="gpu")], "top", held=PACKAGES[:1])
    assert caught.value.held == ["libc"]
    with pytest.raises(NoSolutionError, match="needs libc/sid"):
        solve(PACKAGES, "libc/sid", held=PACKAGES[:1])


def test_a_choice_is_taken_back():
    packages = [package("app", depends="a | b, c"), package("a", breaks="c"), *map(package, "bc")]
    assert solve(packages, "app") == "app1 b1 c1"


def test_a_relation_to_another_architecture_is_not_one_to_ours():
    multilib = package(
        "multilib", depends="libc:i386 | cross:any", breaks="libc:i386 (<< 9), cross:x32"
    )
    assert (
        solve([multilib, package("cross", depends="libc"), *PACKAGES], "multilib")
        == "cross1 libc1 multilib1"
    )


def test_omitting_one_alternative_or_provider_leaves_the_others():
    packages = [package("app", depends="libx | liby, awk"), package("libx"), package("liby")]
    packages += [
        package("gawk", provides="awk"),
        package("mawk", provides="awk", priority="required"),
    ]
    assert solve(packages, "app", omit=["liby"]) == "app1 libx1 mawk1"
    assert solve(packages, "app", omit=["libx", "mawk"]) == "app1 gawk1 liby1"
    assert solve(packages, "app", omit=["libx", "liby", "gawk", "mawk"]) == "app1"


def test_two_that_provide_and_conflict_with_one_name_exclude_each_other():
    packages = [package(name, provides="mta", breaks="mta") for name in ("exim", "postfix")]
    assert solve(packages, "exim") == "exim1"
    with pytest.raises(NoSolutionError, match="conflicts with mta"):
        solve(packages, "exim", "postfix")
    with pytest.raises(NoSolutionError, match="conflicts with mta") as caught:
        solve(packages, "postfix", held=packages[:1])
    assert caught.value.held == ["exim"]


def is_consistent(chosen):
    return all(
        all(any(q.meets(r) for r in group for q in chosen) for group in parse(p.depends))
        and not any(q.meets(r) for (r,) in parse(p.breaks) for q in chosen if q is not p)
        for p in chosen
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_solution_is_found_exactly_where_one_exists(seed):
    dice, names = random.Random(seed), "abcde"

    def relation():
        return dice.choice(names[1:] + "v") + dice.choice(["", "", " (>= 2)", " (<< 2)"])

    def random_package(name, version, suite):
        groups = (
            " | ".join(relation() for _ in range(dice.randint(1, 2)))
            for _ in range(dice.randint(0, 2))
        )
        breaks, provides = relation() * (dice.random() < 0.4), "v" * (dice.random() < 0.3)
        return package(
            name, version, suite, depends=", ".join(groups), breaks=breaks, provides=provides
        )

    for _ in range(100):
        pairs = [[random_package(n, "1", "stable"), random_package(n, "2", "sid")] for n in names]
        sets = itertools.product(pairs[0], *([*pair, None] for pair in pairs[1:]))
        valid = [s for s in ([*filter(None, s)] for s in sets) if is_consistent(s)]
        try:
            chosen = choose_packages(
                PackageIndex(itertools.chain(*pairs), ["stable", "sid"]), Wish(["a"])
            )
        except NoSolutionError:
            assert not valid, pairs
        else:
            assert is_consistent(chosen) and chosen[0].name == "a", pairs
            if any(all(p.suite == "stable" for p in s) for s in valid):
                assert {p.suite for p in chosen} == {"stable"}, pairs


def test_an_sbom_gives_the_later_suite_that_a_dependency_came_from(stack, web, gpg_home):
    archive = DebianArchive(web, gpg_home, ["trixie", "sid", "experimental"])
    archive.add("trixie", "tool", "1", {}, depends="helper")
    archive.add("sid", "helper", "2", {"usr/share/helper": ""})
    archive.publish()
    stack.settings["debian_keyring"] = f"{gpg_home}/keyring.gpg"
    stack.imports("pins", "debian", ["tool"], toml='platform = "deb13_amd64_gcc14"')
    stack.lock("pins")
    document = stack.store("sbom", "pins").stdout
    assert "helper@2?arch=amd64&distro=sid" in document
    assert "tool@1?arch=amd64&distro=trixie" in document
