"""Debian's version order, and solving across suites."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from store.lock.debian_relations import compare
from store.lock.debian_solver import Package, Solver
from store.lock.indexes import UnsolvableError

versions = st.from_regex(r"([01]:)?[0-2][0-2a.+~]{0,3}(-[0-2a+~]{1,2})?", fullmatch=True)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(versions, versions)
def test_version_order_is_dpkgs(left, right):
    relation = {-1: "lt", 0: "eq", 1: "gt"}[compare(left, right)]
    assert subprocess.run(["dpkg", "--compare-versions", left, relation, right]).returncode == 0


def package(name, version, suite="stable", **fields):
    return Package(name, version, suite, "", f"{name}{version}", 0, **fields)


PACKAGES = [
    package("libc", "1"),
    package("libc", "2", "sid", breaks="tool (<< 2)"),
    package("tool", "1", depends="libc, awk"),
    package("tool", "2", "sid", depends="libc (>= 2), awk"),
    package("gawk", "1", provides="awk"),
    package("gpu", "1", "sid", depends="libc (>= 2)"),
]


def solve(wanted, prefer=(), **options):
    chosen = Solver(PACKAGES, ["stable", "sid"], prefer).solve(wanted, **options)
    return {package.name: package.version for package in chosen}


def test_the_first_suite_is_used_until_something_needs_more():
    assert solve(["tool"]) == {"tool": "1", "libc": "1", "gawk": "1"}
    assert solve(["tool", "gpu"], omit=["awk"]) == {"tool": "2", "libc": "2", "gpu": "1"}
    assert solve(["libc"], prefer=["libc/sid"]) == {"libc": "2"}


def test_held_packages_stay_and_a_clash_is_explained():
    assert solve(["gawk"], held=[PACKAGES[0]]) == {"gawk": "1"}
    with pytest.raises(UnsolvableError, match=r"gpu 1 needs libc \(>= 2\)"):
        solve(["gpu"], held=[PACKAGES[0]])
