"""Debian's security archive, and indexes that have expired."""

import pytest

from tests.test_imports.registries import DebianArchive

RELEASED = "Version: 13.1\n"
EXPIRED = "Valid-Until: Sat, 01 Jan 2000 00:00:00 UTC\n"
SUITES = ["trixie", "trixie-security", "sid", "experimental"]


@pytest.fixture
def archive(stack, web, gpg_home):
    """It has `tool` in trixie, with a security update, and `new` in sid."""
    archive = DebianArchive(web, gpg_home, SUITES, "/debian")
    archive.add("trixie", "tool", "1", {"usr/share/tool": "open"})
    archive.add("trixie-security", "tool", "1+deb13u1", {"usr/share/tool": "fixed"})
    archive.add("sid", "new", "2", {"usr/share/new": ""})
    stack.settings["debian_keyring"] = f"{gpg_home}/keyring.gpg"
    stack.settings["registries"] = {"debian": (f"{web.url}/debian",)}
    for name in ("tool", "new"):
        stack.imports(name, "debian", [name], toml='platform = "deb13_amd64_gcc14"')
    yield archive


def move(web, old, new):
    for name in [name for name in web.files if name.startswith(old)]:
        web.files[new + name.removeprefix(old)] = web.files.pop(name)


def test_a_release_is_read_with_its_security_updates(stack, archive):
    archive.publish()
    assert stack.lock("tool") == {"tool": "1"}
    archive.publish({"trixie": RELEASED})
    assert stack.lock("tool", refresh=True) == {"tool": "1"}
    assert stack.lock("tool", update=["tool"]) == {"tool": "1+deb13u1"}
    assert "suite" not in stack.pins["tool"]


@pytest.mark.parametrize("is_in_point_release", [False, True])
def test_an_update_is_fetched_from_where_it_lies_now(stack, archive, web, is_in_point_release):
    archive.publish({"trixie": RELEASED})
    stack.lock("tool")
    if is_in_point_release:
        move(web, "/debian-security/pool/updates/", "/debian/pool/")
    stack.store.settings.write_text(f'registries.debian = ["{web.url}/debian"]')
    assert (stack.store.realise("tool") / "share/tool").read_text() == "fixed"


def test_a_mirror_without_the_security_archive_needs_its_address(stack, archive, web):
    archive.publish({"trixie": RELEASED})
    move(web, "/debian-security/", "/elsewhere/debian-security/")
    said = stack.refusal("tool")
    assert "trixie-security" in said and "ends in /debian-security" in said
    stack.settings["registries"]["debian"] += (f"{web.url}/elsewhere/debian-security",)
    assert stack.lock("tool") == {"tool": "1+deb13u1"}


@pytest.mark.parametrize("suite", ["trixie", "trixie-security"])
def test_an_expired_index_is_refused(stack, archive, suite):
    archive.publish({suite: EXPIRED} | {"trixie": RELEASED + EXPIRED * (suite == "trixie")})
    said = stack.refusal("tool")
    assert f"index of {suite} expired on Sat, 01 Jan 2000" in said and "debian-snapshot" in said


def test_the_index_of_another_suite_is_refused(stack, archive):
    archive.publish({"trixie": "Suite: stable\nCodename: trixie\n"})
    assert stack.lock("tool") == {"tool": "1"}
    archive.publish({"trixie": "Suite: oldstable\nCodename: bookworm\n"})
    assert "oldstable or bookworm for that of trixie" in stack.refusal("new")


def test_a_later_suite_must_be_current_only_if_it_is_used(stack, archive):
    archive.publish({"sid": EXPIRED})
    assert stack.lock("tool") == {"tool": "1"}
    assert "index of sid expired" in stack.refusal("new")
    stack.settings["debian_snapshot"] = True
    assert stack.lock("new") == {"new": "2"}
    assert "warning: Debian's index of sid expired" in stack.said


def test_a_snapshot_is_known_by_its_address(stack, archive, web):
    archive.place = "/debian/20000101T000000Z"
    archive.publish({"trixie": RELEASED, "trixie-security": EXPIRED})
    stack.settings["registries"] = {"debian": (web.url + archive.place,)}
    assert stack.lock("tool") == {"tool": "1+deb13u1"}
    assert "warning: Debian's index of trixie-security expired" in stack.said
