"""Real servers that fail, and caches that have lost or spoilt what they held."""

import shutil

import pytest

from store.base.file_locks import locked
from store.cache.format.signing_keys import generate_key
from store.cache.format.write_packs import PACK_SIZE
from store.cache.transports.open_by_address import open_writable
from store.settings import Settings
from tests.support.caches import flip_byte, noise, packs_in

FILES = {f"f{n}": noise(5000, n) for n in range(20)}


@pytest.fixture
def pushed(here, server):
    here.push(path := here.add(FILES), server.to)
    return path


def _only_pack(url):
    cache = open_writable(url, Settings())
    (name,) = cache.sizes("packs")
    return cache, f"packs/{name}"


def test_cut_connections_and_server_errors_are_retried(there, server, pushed):
    # The first request that succeeds is for the listing, which is too short to cut.
    server.target, server.faults = "/packs/", [500, None, "cut", 503, "cut"]
    there.pull(pushed, server.url)
    assert not server.faults


@pytest.mark.parametrize("fault", [503, "cut"])
def test_a_server_that_keeps_failing_is_named(there, server, pushed, fault):
    server.target, server.faults = "/packs/", [None] + [fault] * 100
    with there.refusing("cache-down", "cannot be used"):
        there.pull(pushed, server.url)


@pytest.mark.parametrize(
    ("spoil", "reason", "repair"),
    [
        (lambda data: data[:-99] + bytes(99), "cache-damaged", True),
        (lambda data: bytes(9) + data[9:], "cache-damaged", True),
        (lambda data: data[:-99], "cache-damaged", False),
        (lambda data: data[:9], "cache-damaged", False),
        (None, "cache-incomplete", False),
    ],
)
def test_a_spoilt_pack_is_named_and_a_push_mends_it(
    here, there, server, pushed, spoil, reason, repair
):
    cache, pack = _only_pack(server.to)
    cache.write(pack, spoil(cache.read(pack, 1 << 20))) if spoil else cache.delete(pack)
    with there.refusing(reason, pack):
        there.pull(pushed, server.url)
    assert not list(there.root.glob(".store/objects/*/*"))
    assert here.push(pushed, server.to, repair=repair).moved
    there.pull(pushed, server.url)


def test_a_strangers_key_is_refused_until_a_trusted_one_signs_too(here, there, server, tmp_path):
    id = generate_key(stranger := str(tmp_path / "stranger"))
    here.push(path := here.add(FILES), server.to, stranger)
    with there.refusing("untrusted", id):
        there.pull(path, server.url)
    assert here.push(path, server.to).bytes_sent < 5000
    there.pull(path, server.url)


def test_a_push_to_s3_is_retried(here, there, s3):
    s3.target, s3.faults = "PUT", [503, None, "cut", 500]
    here.push(path := here.add(FILES), s3.url)
    assert not s3.faults
    there.pull(path, s3.url)


def test_wrong_credentials_are_reported_and_not_shown(here, s3):
    here.add(FILES)
    here.env = {"AWS_SECRET_ACCESS_KEY": "not-the-secret"}
    error = here("push", "data", "--to", s3.url, "--key", here.key, code=1).stderr
    assert "AWS_SECRET_ACCESS_KEY" in error
    assert "not-the-secret" not in error


def test_a_password_in_the_address_is_not_shown(there, key, closed):
    url = f"{closed}/cache?token=hunter2".replace("//", "//me:hunter2@")
    error = there("pull", "data", "--from", url, "--trust", f"{key}.pub", code=1).stderr
    assert "cannot be used" in error
    assert "hunter2" not in error


def test_a_server_without_ranges_will_do(here, there, http):
    here.push(path := here.add(FILES))
    there.pull(path, http.url.replace("/ranges/", "/whole/"))


def test_the_next_cache_makes_up_for_one_that_is_down_or_damaged(
    here, there, folder, tmp_path, closed
):
    here.push(path := here.add(FILES))
    shutil.copytree(folder, spoilt := tmp_path / "spoilt")
    flip_byte(packs_in(spoilt)[0], -10)
    there.pull(path, closed, str(tmp_path / "unmounted"), str(spoilt), str(folder))


def test_a_path_that_is_dropped_and_pushed_again_midway_still_arrives(here, there, folder, http):
    here.push(path := here.add(FILES))
    old = packs_in(folder)

    def drop_and_push():
        shutil.rmtree(folder)
        here.push(here.add(FILES | {"other": "file"}, "other"))
        here.push(path)

    http.target, http.faults = "/packs/", [drop_and_push]
    there.pull(path, http.url)
    assert not set(old) & set(packs_in(folder))
    assert sum("/paths/" in line for line in http.requests) == 2


def test_a_damaged_index_only_costs_sending_again(here, there, sites, folder):
    here.push(here.add(FILES))
    for index in (folder / "indexes").iterdir():
        flip_byte(index, -2)
    (folder / "indexes/README").write_text("not an index")
    path = there.add(FILES, "other")
    assert there.push(path).bytes_sent > 100_000
    sites().pull(path)


@pytest.mark.parametrize("kind", ["folder", "s3"])
def test_pushers_at_once_leave_a_valid_cache(request, sites, key, kind):
    url = request.getfixturevalue("s3").url if kind == "s3" else sites().url
    pushers = [sites() for _ in range(2)]
    paths = [site.add(FILES | {"own": str(n)}) for n, site in enumerate(pushers)]
    pushers.append(pushers[0])
    for process in [site.start("push", "data", "--to", url, "--key", key) for site in pushers]:
        _, error = process.communicate()
        assert process.returncode == 0, error
    for path in paths:
        sites().pull(path, url)


def test_a_killed_pusher_leaves_a_valid_cache_and_its_work_is_kept(here, there, s3, key):
    here.push(early := here.add(FILES, "early"), s3.url)
    path = here.add({"a": noise(1 << 20) * (PACK_SIZE >> 20), "b": "more"})
    s3.target, s3.faults = "PUT", [None] * 5 + ["hold"]
    process = here.start("push", "data", "--to", s3.url, "--key", key)
    assert s3.holding.wait(120)
    process.kill()
    process.communicate()
    there.pull(early, s3.url)
    with there.refusing("not-cached"):
        there.pull(path, s3.url)
    assert here.push(path, s3.url).bytes_sent < 5000
    there.pull(path, s3.url)


def test_what_killed_pushers_left_in_a_folder_is_removed_but_not_what_is_being_written(
    here, folder
):
    here.push(here.add(FILES))
    left, in_use = (folder / f"packs/.partial-{name}" for name in "ab")
    left.touch()
    with locked(str(in_use)):
        here.push(here.add({"new": "content"}, "other"))
    assert (left.exists(), in_use.exists()) == (False, True)
