"""Against the stand-in cvmfs_server beside this file. No real CVMFS takes part."""

import os
import shutil
import signal
import time
from pathlib import Path

import pytest

from derivations.errors import Error
from store.build.add_directory import add_tree
from store.publish.cvmfs_repository import Repository
from tests.support.driver import COMMAND, output_of, write_files
from tests.support.killing import killed_at, listing
from tests.test_publish.stand_in import SETTINGS, R

OTHERS = 'rm -f "$FLAG"; sleep 0.02; touch "$FLAG" "$MOUNT/theirs"'


def added(site, files, links=(), keep=()):
    folder = write_files(site.recipes.parent / "tree", files)
    for name, text in dict(links).items():
        (folder / name).symlink_to(text)
    with site.context() as context:
        return add_tree(context, str(folder), "odd", "1", keep_links=keep).path


def test_one_transaction_and_none_the_second_time(server, site, built):
    words = ["publish", "greet", "--cvmfs", R, "--view", "main", "--tag", "week/1+a:b@c"]
    assert "new: 2 packages" in site(*words, "--dry-run").stdout and not server.calls()
    site(*words)
    assert server.calls() == ["tag", "transaction", "publish"]
    assert (server.top / "revisions").read_text() == "week/1+a:b@c\n"
    assert output_of(server.client / "views/main/bin/greet") == "hello old"
    assert (server.client / built.lib / ".cvmfscatalog").exists()
    assert not killed_at(0, lambda: server.publish(built.old, view="main"), server.mount)
    assert not server.calls()


def test_a_subfolder_is_leased_at_a_parent_that_exists(server, built):
    server.publish(built.lib, to=f"{R}/week0/prs/7")
    server.publish(built.old, to=f"/cvmfs/{R}/week0/prs/8/")
    calls = (server.top / "calls").read_text()
    assert f"transaction {R}/week0\n" in calls and f"transaction {R}/week0/prs/8\n" in calls
    assert (server.client / "week0/prs/7/.cvmfscatalog").exists()


def test_retiring_is_one_transaction(server, site, built):
    server.publish(built.old, view="main")
    server.publish(built.new, view="main")
    server.calls()
    for _ in range(2):
        site.retire(R, keep=1, kind=Repository)
    assert server.calls() == ["transaction", "publish"]
    assert not (server.client / built.old).exists()
    assert output_of(server.client / "views/main/bin/greet") == "hello new"


def test_someone_elses_transaction_is_waited_for_and_never_aborted(server, built):
    server.publish(built.lib)
    server("transaction", R)
    write_files(server.mount, {"theirs": ""})
    server.calls()
    assert not server.publish(built.lib).changed and not server.calls()
    message = server.failure(built.old, wait=0.1)
    assert "gave up after 0.1 s" in message and "another transaction is already open" in message
    assert server.calls() == ["transaction"] * 2 and (server.mount / "theirs").exists()

    server.set({"before-transaction": f"[ ! -e seen ] || cvmfs_server publish {R}; touch seen"})
    assert server.publish(built.old, wait=60).changed
    assert (server.client / "theirs").exists() and (server.client / built.old).exists()


def test_what_another_publisher_adds_meanwhile_makes_no_empty_revision(server, site, built):
    theirs = server.on_another_host(lambda: server.publish(built.old))
    server.set({"before-transaction": theirs})
    assert not server.publish(built.old).changed
    assert server.calls() == ["transaction", "abort"]


def test_an_open_transactions_files_do_not_count_as_published(server, site, built):
    server("transaction", R)
    site.publish(server.mount, built.old)
    assert "is busy" in server.failure(built.old)
    shutil.rmtree(server.revision)
    server.set({SETTINGS: ""})
    assert "is busy" in server.failure(built.old)
    assert "list" in server.calls()


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("touch lease-busy", ["lease path busy", "longer --wait"]),
        ("touch stranger", ["ended with 1", "No write permission", "repository's owner"]),
        (f"rm {SETTINGS}", ["Unable to find the configuration file", "on a publisher"]),
        ("touch expired", ["ended with 5", f"cvmfs_server resign {R}"]),
        ('rm -r "$MOUNT/a"', ["ended with 2", "non-existing path /a", "retry"]),
    ],
)
def test_a_transaction_that_does_not_open(server, built, change, expected):
    server.commit({"a/file": ""})
    server.set({"before-transaction": change})
    message = server.failure(built.old, to=f"{R}/a/b")
    assert all(text in message for text in expected), message
    assert server.calls() == ["transaction"] and not (server.mount / "a/b").exists()


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ('touch "$MOUNT/.cvmfscatalog"', "Synchronization failed"),
        ("echo v1 > revisions", "is already in use"),
        (f'rm before-publish; cd "$MOUNT"; cvmfs_server publish {R}', "leave the repository's"),
    ],
)
def test_a_failed_publish_is_aborted_and_a_rerun_works(server, built, change, expected):
    server.set({"before-publish": change})
    assert expected in server.failure(built.old, tag="v1")
    assert server.calls()[-1] == "abort" and not os.listdir(server.mount)
    server.set({"before-publish": ""})
    assert server.publish(built.old).changed and (server.client / built.old).exists()


def test_a_file_open_for_writing(server, built):
    server.commit({"log": ""})
    with open(server.mount / "log", "a"):
        assert "a process has a file open in" in server.failure(built.old)
    assert server.calls() == ["transaction", "publish", "abort"]


def test_a_transaction_that_was_taken_from_us_is_not_aborted(server, built):
    server.set({"before-publish": f"cvmfs_server abort -f {R}"})
    assert "is not in a transaction" in server.failure(built.old)
    assert server.calls() == ["transaction", "publish", "abort"]
    server.set({"before-publish": f"{OTHERS}; exit 1"})
    server.failure(built.old)
    assert server.calls() == ["transaction", "publish"] and (server.mount / "theirs").exists()


def test_someone_elses_transaction_is_not_published(server, built, monkeypatch):
    def taken(source, target, replace=os.replace):
        server.flag.unlink()
        server.flag.touch()
        os.utime(server.flag, (1, 1))
        replace(source, target)

    monkeypatch.setattr(os, "replace", taken)
    assert "someone else has ended our transaction" in server.failure(built.old)
    assert server.calls() == ["transaction"]


def test_an_abort_that_finds_no_transaction_is_no_second_error(server, built):
    server.set({"before-publish": "echo disk full; exit 1", "before-abort": 'rm "$FLAG"'})
    message = server.failure(built.old)
    assert "disk full" in message and "abort" not in message


def test_when_abort_fails_too_both_are_shown_and_a_rerun_recovers(server, built):
    server.set({"before-publish": "touch publishing; echo Synchronization failed; exit 1"})
    message = server.failure(built.old)
    assert "Synchronization failed" in message and "Could not acquire lock" in message
    assert server.calls() == ["transaction", "publish", "abort", "abort", "abort"]
    assert "an earlier run is still publishing" in server.failure(built.old)
    server.set({"before-publish": "", "before-abort": "rm publishing", "calls": ""})
    assert server.publish(built.old).changed
    assert server.calls() == ["abort", "transaction", "publish"]


@pytest.mark.parametrize("step", [0, 20, 50])
def test_a_killed_runs_transaction_is_aborted_by_the_next(server, built, step):
    assert killed_at(step, lambda: server.publish(built.old, view="main"), server.mount)
    assert server.flag.exists() and not os.listdir(server.revision)
    server.publish(built.old, view="main")
    assert server.calls() == ["transaction", "abort", "transaction", "publish"]
    assert output_of(server.client / "views/main/bin/greet") == "hello old"


def test_a_killed_runs_claim_does_not_cover_a_later_transaction(server, built):
    assert killed_at(5, lambda: server.publish(built.old), server.mount)
    server("abort", "-f", R)
    server("transaction", R)
    server.calls()
    assert "is busy" in server.failure(built.old)
    assert server.calls() == ["transaction"]


@pytest.mark.parametrize("command", ["transaction", "publish"])
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_while_cvmfs_server_runs(server, site, built, command, how):
    server.set({f"before-{command}": "touch begun; until [ -e go ]; do sleep 0.05; done"})
    with site.start("publish", "greet", "--cvmfs", R, start_new_session=True) as process:
        try:
            while not (server.top / "begun").exists():
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.05)
            os.killpg(process.pid, how)
        finally:
            server.set({"go": ""})
        process.communicate()
    if how == signal.SIGTERM:
        assert process.returncode == 130 and not server.flag.exists()
    else:
        claim = server.flag.with_name("store-claim.json")
        deadline = time.monotonic() + 60
        while not (claim.exists() and claim.stat().st_size) or (
            command == "publish" and server.flag.exists()
        ):
            assert time.monotonic() < deadline
            time.sleep(0.05)
    assert server.publish(built.old).changed == (command == "transaction")
    assert (server.client / built.old).exists() and not server.flag.exists()


def test_bad_arguments_open_nothing(server, built, monkeypatch):
    server.publish(built.lib, tag="v1")
    server.calls()
    assert "already has the tag v1" in server.failure(built.old, tag="v1")
    for tag in ("two words", "-x", "a;b"):
        assert "--tag cannot be" in server.failure(built.old, tag=tag)
    for address in ("-f", f"{R}/../other", ""):
        assert "--cvmfs cannot be" in server.failure(built.old, to=address)
    assert "no repository is mounted" in server.failure(built.old, to="typo.test")
    monkeypatch.chdir(server.mount)
    assert "the working directory is in" in server.failure(built.old)
    monkeypatch.setenv("PATH", str(server.mount))
    assert "or a plain directory" in server.failure(built.old, to="typo.test")
    assert "cvmfs_server is not on PATH" in server.failure(built.old)
    assert server.calls() == ["tag"]


def test_what_cvmfs_would_drop_expand_or_refuse_is_all_named_first(server, site, area):
    files = {"a/.wh.x": "", ".cvmfsgraft-y": "", "$(V)": "", "b/.cvmfscatalog/z": ""}
    path = added(site, files, {"link": "$(V)", ".cvmfscatalog": "a"})
    message = server.failure(path)
    for text in ("a/.wh.x would", "graft-y would", "/link -> $(V)", "b/.cvmfscatalog is not a"):
        assert text in message
    assert f"{path}/.cvmfscatalog is not a file" in message and not server.calls()
    with pytest.raises(Error, match="cannot go on CVMFS"):
        site.publish(area, path, prefix=f"/cvmfs/{R}/staged")
    assert site.publish(area, path).changed


def test_a_views_links_are_checked_too(server, site):
    path = added(site, {"bin/$(V)": ""})
    assert "clients would expand the link views/main/" in server.failure(path, view="main")


def test_limits_are_checked_first_and_only_warn_unless_enforced(server, site, built):
    server.commit({f"loose/{number}": "" for number in range(995)})
    path = added(site, {"big": bytes(2 << 20), **{f"many/{n}": "" for n in range(1001)}})
    limits = "CVMFS_ROOT_KCATALOG_LIMIT=1\nCVMFS_NESTED_KCATALOG_LIMIT='1'\n"
    limits += "CVMFS_FILE_MBYTE_LIMIT=1 # small\n"
    server.configure(limits)
    assert site("publish", "odd", "--cvmfs", R, "--dry-run").stderr.count("warning: ") == 3
    server.configure(f"{limits}CVMFS_ENFORCE_LIMITS=true\n")
    message = server.failure(path)
    assert "the root catalog at / would have 1003 entries" in message
    assert f"nested catalog at {path} would have 1003" in message and "big has 2.1 MB" in message
    assert not server.calls()
    # In a subfolder, the root catalog gains one entry.
    assert server.publish(built.old, to=f"{R}/sub", dry_run=True).changed


def test_a_baseline_in_another_repository_or_in_none(server, site, built, area):
    other = server.mount.with_name("other.test")
    for baseline, warns in ((other, False), (area, True)):
        site.publish(baseline, built.lib)
        done = site("publish", "greet", "--cvmfs", R, "--reference", baseline, "--dry-run")
        assert ("is not on CVMFS" in done.stderr) == warns
    server.publish(built.old, view="pr", over=[other])
    assert not (server.client / built.lib).exists()
    assert output_of(server.client / "views/pr/bin/greet") == "hello old"
    with pytest.raises(Error, match=f"in the area {server.mount} uses"):
        site.retire(other, everything=True)


def test_a_dirtab_can_mark_our_folders(server, built):
    server.commit({".cvmfsdirtab": f"/{built.lib}/share\n"})
    assert server.publish(built.lib).changed


def test_declared_links_are_published_as_written_and_verify_on_a_client(
    server, store, site, empty_store, as_client
):
    links = {"absent": "/no/such/driver.so", "variant": "$(DRIVER:-/dev/null)"}
    script = "mkdir $out/lib\n" + "\n".join(f"ln -s '{t}' $out/lib/{n}" for n, t in links.items())
    store.recipe("driver-links", script, toml='seal.keep-links = ["lib/*"]')
    printed = store("publish", "driver-links", "--cvmfs", R, "--view", "main").stdout.split()
    found = listing(f"{printed[0]}/lib")
    assert {name: text for name, (_, text) in found.items()} == links
    seen = Path(printed[0].replace(str(server.mount), str(server.client)))
    assert os.readlink(seen / "lib/variant") == "/dev/null"
    done = as_client(empty_store, server.client, server.mount, *COMMAND, "verify", server.mount)
    assert done.returncode == 0, done.stdout + done.stderr
