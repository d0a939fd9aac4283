"""What goes wrong on a site with several hosts and users, as the stand-in has learnt it."""

import os
import pwd
import shutil

import pytest

from derivations.errors import Error
from store.base import disk
from store.base.detect_directory_kind import AREA_RECORD
from store.objects.published_area import read_area
from store.publish.cvmfs_repository import Repository
from tests.support.driver import COMMAND, output_of
from tests.support.killing import killed_at
from tests.test_publish.stand_in import R

GATEWAY = "CVMFS_UPSTREAM_STORAGE=gw,/srv/txn,http://localhost:4929/api/v1\n"
AREA = f"{R}/week0"
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")


@pytest.fixture
def gateway(server, built):
    server.configure(GATEWAY)
    server.publish(built.old, to=AREA, view="main")
    server.calls()
    return server


def views(server):
    return set(os.listdir(server.client / "week0/views"))


def test_what_is_published_just_before_we_get_the_lease_survives(gateway, built):
    theirs = gateway.on_another_host(lambda: gateway.publish(built.old, to=AREA, view="theirs"))
    gateway.set({"before-lease": theirs})
    gateway.publish(built.new, to=AREA, view="ours")
    assert views(gateway) == {"main", "theirs", "ours"}
    assert gateway.calls() == ["transaction", "abort", "transaction", "publish", "mount"]
    assert output_of(gateway.mount / "week0/views/ours/bin/greet") == "hello new"


def test_nothing_is_published_while_the_stratum_0_cannot_be_asked(gateway, built):
    gateway.set({"before-lease": "echo nonsense > stratum0/.cvmfspublished"})
    assert "cannot ask the stratum 0" in gateway.failure(built.new, to=AREA)
    assert gateway.calls() == ["transaction", "abort"]


def test_plans_start_from_what_another_host_has_published(gateway, site, built):
    def switch():
        gateway.publish(built.new, to=AREA, view="main")
        site.retire(AREA, keep=1, kind=Repository)

    output_of("sh", "-c", gateway.on_another_host(switch))
    forecast = gateway.publish(built.old, to=AREA, view="main", dry_run=True)
    assert [package.state for package in forecast.packages] == ["present", "new"]
    assert gateway.calls() == ["mount"]
    assert gateway.publish(built.old, to=AREA, view="main").changed
    assert output_of(gateway.client / "week0/views/main/bin/greet") == "hello old"


def test_the_mount_is_not_changed_under_someones_transaction(gateway, built):
    theirs = gateway.on_another_host(lambda: gateway.publish(built.new, to=AREA))
    gateway("transaction", R)
    output_of("sh", "-c", theirs)
    assert "is busy" in gateway.failure(built.old, to=AREA, view="main")
    assert gateway.calls() == ["transaction"]


def test_a_reader_is_waited_for_and_nothing_is_written_twice(server, built):
    server.set({"reader": ""})
    assert f"`lsof {server.mount}` names it" in server.failure(built.old)
    server.set({"before-publish": "[ ! -e seen ] || rm reader; touch seen", "calls": ""})
    assert server.publish(built.old, wait=60).changed
    assert server.calls() == ["transaction", "publish", "publish"]


def test_a_repository_that_is_not_mounted_is_mounted(gateway, site, built):
    for folder in (gateway.mount, gateway.revision):
        disk.remove_tree(str(folder))
        folder.mkdir()
    gateway.set({"expired": ""})
    assert "whitelist may have expired" in gateway.failure(built.old, to=AREA)
    (gateway.top / "expired").unlink()
    assert built.old in site.retire(AREA, "main", kind=Repository).paths


@as_root
def test_root_publishes_in_the_owners_name(server, site, built):
    server.configure("CVMFS_USER=nobody\n")
    server.publish(built.old, to=f"{R}/a/b", view="main")
    server.publish(built.new, to=f"{R}/a/b", view="main")
    site.retire(f"{R}/a/b", keep=1, kind=Repository)
    owners = {os.lstat(entry.path).st_uid for entry in disk.walk(str(server.revision))}
    assert owners == {pwd.getpwnam("nobody").pw_uid}


def test_a_folder_of_another_user_is_explained(server, site, built, as_client):
    server.publish(built.lib, to=AREA)
    server.set({"before-lease": 'chmod 555 "$MOUNT/week0/.store/work"'})
    done = as_client(
        site, site.recipes, site.recipes, *COMMAND, "publish", "greet", "--cvmfs", AREA
    )
    assert done.returncode == 1 and "another user, such as root" in done.stderr
    assert f"find {server.mount}/week0 -type d -exec chown" in done.stderr
    assert not server.flag.exists()


def test_a_fresh_store_aborts_what_a_killed_run_left(server, site, built):
    assert killed_at(20, lambda: server.publish(built.old), server.mount)
    disk.remove_tree(str(site.root / ".store"))
    assert server.publish(built.old).changed
    assert server.calls() == ["transaction", "abort", "transaction", "publish"]


def test_verify_misses_a_view_that_went_with_its_record(site, built, area, tmp_path):
    site.publish(area, built.old, view="main")
    shutil.copytree(area, tmp_path / "before", symlinks=True)
    site.publish(area, built.old, view="lost")
    shutil.copy(tmp_path / "before" / AREA_RECORD, tmp_path / "record")
    os.replace(tmp_path / "record", area / AREA_RECORD)
    assert "views/lost is missing from" in site("verify", area, code=1).stdout

    (area / "views/lost").unlink()
    warning = site("publish", "greet", "--to", area, "--view", "other").stderr
    assert "was published and has gone" in warning
    assert "publish it again, or retire lost" in site("verify", area, code=1).stdout
    site.retire(area, "lost")
    site("verify", area)


def test_what_another_store_retires_is_not_missed(site, built, area, empty_store):
    for view in ("main", "old"):
        site.publish(area, built.old, view=view)
    empty_store("retire", "--from", area, "old")
    site("verify", area)
    empty_store("retire", "--from", area, "--all")
    empty_store("publish", site.root / built.lib, "--reference", site.root, "--to", area)
    site("verify", area)


def test_a_baseline_stays_while_another_stores_test_area_uses_it(gateway, site, built):
    gateway.publish(built.new, to=f"{R}/pr/7/1", view="pr", over=[gateway.mount / "week0"])
    shutil.rmtree(site.root / ".store/areas")
    with pytest.raises(Error, match="pr/7/1 uses"):
        site.retire(AREA, everything=True, kind=Repository)
    assert read_area(gateway.client / "week0").views


def test_retiring_an_area_leaves_no_folder_and_no_catalog(gateway, site, built):
    for number in (7, 8):
        gateway.publish(built.lib, to=f"{R}/ci/pr/{number}/1")
    site.retire(f"{R}/ci/pr/7/1", everything=True, kind=Repository)
    assert os.listdir(gateway.client / "ci/pr") == ["8"]
    # The gateway lets this host change no more than ci/pr.
    gateway.set({"key": "ci/pr"})
    site.retire(f"{R}/ci/pr/8/1", everything=True, kind=Repository)
    assert not os.listdir(gateway.client / "ci")
