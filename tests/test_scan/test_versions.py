"""Which versions an advisory applies to."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from store.registries.interface import registry_named
from store.registries.version_order import upstream_order
from store.scan.affected_versions import judge
from store.scan.osv_files import Advisory
from tests.test_scan.advisories import advisory

ORDERS = {name: registry_named(name.lower()).version_order for name in ("PyPI", "Debian")}


def verdict(ecosystem, version, *events, name="x", **more):
    (affected,) = msgspec.convert(
        advisory("A", ecosystem, name, *events, **more), Advisory
    ).affected
    return tuple(judge(affected, version, ORDERS.get(ecosystem) or upstream_order(name)))


@pytest.mark.parametrize(
    ("ecosystem", "version", "events", "expected"),
    [
        ("PyPI", "2.9", "introduced 0,fixed 2.10", ("yes", "2.10")),
        ("PyPI", "2.10.0", "introduced 0,fixed 2.10", ("no", "")),
        ("PyPI", "2.10rc1", "introduced 0,fixed 2.10", ("yes", "2.10")),
        ("PyPI", "2.11.0+cpu", "introduced 0,last_affected 2.11.0", ("yes", "")),
        ("PyPI", "2.1", "introduced 2.0,fixed 2.2,introduced 1.0,fixed 1.5", ("yes", "2.2")),
        ("PyPI", "1.0", "introduced 0,fixed 2013d", ("unknown", "")),
        ("PyPI", "2004d", "introduced 0,fixed 2", ("unknown", "")),
        ("PyPI", "3", "introduced 0,limit 2", ("no", "")),
        ("Debian", "3.5.1-1", "introduced 0,fixed 3.5.1-1+deb13u1", ("yes", "3.5.1-1+deb13u1")),
        ("Debian", "3.5.4-1~deb13u1", "introduced 0,fixed 3.5.4-1", ("yes", "3.5.4-1")),
        ("Debian", "1:1.2-1", "introduced 0,fixed 9.0-1", ("no", "")),
    ],
)
def test_each_ecosystem_has_its_own_order(ecosystem, version, events, expected):
    assert verdict(ecosystem, version, *events.split(",")) == expected


@pytest.mark.parametrize(
    ("repository", "tag", "version", "other"),
    [
        ("openssl", "OpenSSL_1_1_1w", "1.1.1w", "1.1.1"),
        ("libexpat", "R_2_5_0", "2.5.0", "2.50"),
        ("pcre2", "pcre2-10.42", "10.42", "2.10.42"),
        ("zlib", "v1.2.11", "1.2.11", "2.11"),
        ("zlib", "v1.3", "1.3.0", "1.3.0.1"),
        ("icu", "release-70-1", "70.1", "7.1"),
        ("cpython", "v3.12.0rc1", "3.12.0rc1", "3.12.0"),
    ],
)
def test_a_tag_is_read_as_a_version(repository, tag, version, other):
    told = {"name": f"example.org/{repository}", "versions": ["latest", tag]}
    events = ("introduced 0", f"fixed {'a' * 40}")
    assert verdict("GIT", version, *events, **told) == ("yes", f"commit {'a' * 12}")
    assert verdict("GIT", other, *events, **told) == ("no", "")


def test_commits_alone_decide_nothing():
    assert verdict("GIT", "1.0", "introduced 0", "fixed abc")[0] == "unknown"
    assert verdict("GIT", "1.0", "introduced def", "fixed abc", versions=[])[0] == "no"
    assert verdict("GIT", "2.0", "introduced def", versions=["v1.5"])[0] == "unknown"
    assert verdict("GIT", "1.0", "introduced def", versions=["v1.5"])[0] == "no"


@settings(derandomize=True, database=None, deadline=None)
@given(st.sets(st.integers(1, 12), min_size=1), st.booleans(), st.randoms())
def test_a_range_is_its_intervals_in_any_order(bounds, is_inclusive, dice):
    bounds = sorted(bounds)
    kinds = ("introduced", "last_affected" if is_inclusive else "fixed")
    events = [f"{kinds[number % 2]} {bound}" for number, bound in enumerate(bounds)]
    dice.shuffle(events)
    pairs = zip(bounds[::2], [*bounds[1::2], 99], strict=False)
    affected = {version for start, end in pairs for version in range(start, end + is_inclusive)}
    for version in range(1, 14):
        assert (verdict("PyPI", str(version), *events)[0] == "yes") == (version in affected)
