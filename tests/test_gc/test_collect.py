import itertools
import os
import subprocess
import time
from pathlib import Path

import msgspec
import pytest

from store.base import disk, file_locks
from store.build.add_directory import add_tree
from store.gc import collect as collecting
from store.gc.choose_garbage import Limits
from store.gc.collect import collect
from store.objects.manifest import MANIFEST_FILE, Provenance, encode_manifest
from tests.support.driver import COMMAND, opened, output_of, write_files
from tests.support.killing import killed_at, listing

DAY = 86400
MB = 1 << 20


def added(store, name, files=None, days=0):
    folder = write_files(store.recipes.parent / "trees" / name, files or {"data": os.urandom(MB)})
    with store.context() as context:
        path = Path(add_tree(context, str(folder), name, "1").location)
    age(store.root / ".store/used" / path.name[-32:], days)
    return path


def age(file, days):
    os.utime(file, (then := time.time() - days * DAY, then))


def gc(store, *limits, **options):
    with store.context() as context:
        return collect(context, Limits(*limits), **options)


def pooled(store):
    return {file.name[:64] for file in store.root.glob(".store/objects/*/*")}


def with_dependency(store):
    store.recipe("data", "echo $out > $out/where; head -c 100000 /dev/zero > $out/zeros")
    store.recipe("user", "echo nothing names it > $out/text", requires=["data"])
    return store.realise("user"), store.path("data")


def test_plain_gc_takes_only_what_is_a_month_old(empty_store):
    new, old = added(empty_store, "new", days=29), added(empty_store, "old", days=31)
    assert f"removed {old}\n" in empty_store("gc").stdout
    assert new.exists() and not old.parent.exists()
    assert pooled(empty_store) == {opened(new).tree["data"].value}
    assert os.listdir(empty_store.root / ".store/used") == [new.name[-32:]]
    assert not list(empty_store.root.glob(f".store/locks/{'?' * 32}"))


def test_use_renews_a_path(empty_store):
    path = added(empty_store, "old", days=31)
    empty_store.realise("old")
    assert not gc(empty_store).removed
    assert [r.path for r in gc(empty_store, 0).removed] == [str(path)]


def test_a_costly_build_goes_only_when_asked_and_last(empty_store):
    costly, cheap = added(empty_store, "costly", days=400), added(empty_store, "cheap")
    manifest = opened(costly).manifest
    manifest = msgspec.structs.replace(manifest, provenance=Provenance("built", seconds=9000))
    (costly / ".store").chmod(0o755)
    disk.write_new(f"{costly}/{MANIFEST_FILE}", encode_manifest(manifest))
    assert f"kept {costly}, which was costly" in empty_store("gc").stdout
    assert [r.path for r in gc(empty_store, None, MB * 3 // 2).removed] == [str(cheap)]
    assert [r.path for r in gc(empty_store, 365 * DAY).removed] == [str(costly)]


def test_a_size_is_reached_oldest_first_and_shared_files_count_once(empty_store):
    shared = os.urandom(MB)
    first = added(empty_store, "first", {"same": shared}, days=3)
    second = added(empty_store, "second", days=2)
    third = added(empty_store, "third", {"copy": shared}, days=1)
    forecast = empty_store.json("gc", "--max-size", "1.5M", "--dry-run")
    assert first.exists() and second.exists()
    assert empty_store.json("gc", "--max-size", "1.5M") == forecast
    sizes = {removal["path"]: removal["size"] // MB for removal in forecast["removed"]}
    assert sizes == {str(first): 0, str(second): 1}
    assert (third / "copy").read_bytes() == shared
    assert int(output_of("du", "-sk", empty_store.root).split()[0]) < 1500


def test_a_size_that_cannot_be_reached_is_reported(empty_store):
    path = added(empty_store, "kept")
    empty_store("root", "add", "kept")
    assert "which is over 1.0 kB" in empty_store("gc", "--max-size", "1k").stderr
    assert path.exists()


def test_roots_are_added_moved_listed_and_removed(empty_store):
    a, b, c = (added(empty_store, name) for name in "abc")
    empty_store("root", "add", a)
    empty_store("root", "add", "b", "--as", "live")
    empty_store("root", "add", "--as", "live", "c")
    assert [root["paths"] for root in empty_store.json("root", "list")] == [[str(a)], [str(c)]]
    assert [r.path for r in gc(empty_store, 0).removed] == [str(b)]
    assert "did you mean live" in empty_store("root", "remove", "a", "liev", code=2).stderr
    assert not gc(empty_store, 0).removed
    empty_store("root", "remove", "a@1", "live")
    assert len(gc(empty_store, 0).removed) == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["gc", "--older-than", "soon"], "is not a duration"),
        (["gc", "--max-size", ""], "is not a size"),
        (["root", "add"], "there is nothing to keep"),
        (["root", "list", "a"], "does not take these arguments"),
        (["root", "add", "a", "--as", "../x"], "cannot be named"),
    ],
)
def test_bad_usage(empty_store, words, message):
    added(empty_store, "a")
    assert message in empty_store(*words, code=2).stderr


@pytest.mark.parametrize(("text", "message"), [("{", "damaged"), ('{"format": 2}', "format 2")])
def test_a_root_that_cannot_be_read_stops_gc(empty_store, text, message):
    path = added(empty_store, "a")
    write_files(empty_store.root / ".store/roots", {"a.json": text})
    assert message in empty_store("gc", "--older-than", "0s", code=1).stderr
    assert path.exists()


def test_gc_of_no_store_makes_none(empty_store):
    assert empty_store.json("gc")["freed"] == 0
    assert not empty_store.root.exists()


def test_a_root_keeps_its_closure_with_logs_and_originals(builder):
    user, data = with_dependency(builder)
    builder("root", "add", "user")
    original = opened(data).tree["where"].value
    assert {r.kind for r in gc(builder, 0).removed} == {"view"}
    assert original in pooled(builder) and data.exists()
    assert len(list(builder.root.glob(".store/logs/*/*/*/*.log"))) == 2

    # Even without its manifest, a path tells what it needs.
    (user / ".store").chmod(0o755)
    (user / MANIFEST_FILE).unlink()
    assert not gc(builder, 0).removed

    builder("root", "remove", user)
    gc(builder, 0)
    assert not data.exists() and original not in pooled(builder)
    assert not os.listdir(builder.root / ".store/logs")


def test_a_dependency_is_as_recent_as_its_user_and_takes_its_views_along(builder):
    user, data = with_dependency(builder)
    age(builder.root / ".store/used" / data.name[-32:], 40)
    assert not gc(builder).removed
    assert list(builder.root.glob(".store/views/*/top/zeros"))
    age(builder.root / ".store/used" / user.name[-32:], 40)
    assert gc(builder).freed > 100000
    assert not list(builder.root.glob(".store/views/*/top/zeros"))


def test_a_path_taken_up_between_mark_and_sweep_survives(builder, monkeypatch):
    user, data = with_dependency(builder)
    other = added(builder, "other")
    with builder.context() as late:
        # gc does this after it has measured everything, and before it takes its lock.
        monkeypatch.setattr(
            collecting,
            "used_by_processes",
            lambda root: late.store.acquire(opened(user).path) and set(),
        )
        gc(builder, 0)
    assert user.exists() and data.exists() and not other.exists()


def test_a_path_that_was_only_seen_may_go_and_one_that_is_held_stays(builder):
    seen, held = (opened(added(builder, name)).path for name in ("seen", "held"))
    with builder.context() as late:
        late.store.hold(held)
        assert late.store.peek(seen) and late.store.peek(held)
        gc(builder, 0)
        late.store.hold(seen)
        assert not late.store.peek(seen)
        assert late.store.acquire(held)


def test_gc_beside_a_build_and_a_running_program(builder):
    user, data = with_dependency(builder)
    builder("root", "remove", "shell")
    script = "touch /build/begun; until [ -e /build/go ]; do sleep .1; done; cp /usr/zeros $out"
    builder.recipe("slow", script, tools=["data"])
    with (
        builder.start("realise", "slow") as build,
        builder.start(
            "run", "user", "--", "sh", "-c", 'echo; read x; cat "$USER_ROOT/text"', stdin=-1
        ) as program,
    ):
        program.stdout.readline()
        while not (begun := list(builder.root.glob(".store/work/*/*/sandbox/build/begun"))):
            assert build.poll() is None, build.stderr.read()
            time.sleep(0.1)
        try:
            builder("gc", "--max-size", "0")
        finally:
            (begun[0].parent / "go").touch()
        assert Path(build.communicate()[0].strip(), "zeros").stat().st_size == 100000
        gc(builder, 0)
        assert program.communicate("\n")[0] == "nothing names it\n"
    assert user.exists() and data.exists()
    assert gc(builder, 0).left == 0


def test_a_kill_before_each_write(builder, empty_store, monkeypatch):
    monkeypatch.setattr(disk, "sync_file_system", lambda path: None)
    user, data = (path.relative_to(builder.root) for path in with_dependency(builder))
    kept = added(empty_store, "kept", {"zeros": bytes(100000)})
    empty_store("root", "add", "kept")
    root, start = empty_store.root, empty_store.root.with_name("start")
    output_of("cp", "-al", "--parents", user, data, root, cwd=builder.root)
    added(empty_store, "pooled", {"own": "x"})
    write_files(root / ".store", {"work/dead/half": "x", f"views/{'0' * 32}/file": "x"})
    output_of("cp", "-a", root, start)
    whole = {path: listing(root / path) for path in (user, data, kept)}
    gc(empty_store, 0)
    finished = listing(root)
    for step in itertools.count():
        disk.remove_tree(str(root))
        output_of("cp", "-a", start, root)
        if not killed_at(step, lambda: gc(empty_store, 0), root):
            break
        assert all(listing(root / p) == whole[p] for p in whole if (root / p).exists())
        assert kept.exists() and ((root / data).exists() or not (root / user).exists())
        gc(empty_store, 0)
        assert listing(root) == finished, step
    assert step > 40


def test_the_pool_is_left_alone_during_a_pull(empty_store, monkeypatch):
    added(empty_store, "a")
    monkeypatch.setattr(collecting, "_POOL_TIMEOUT", 0)
    with empty_store.context() as puller, puller.store.keeping_pool():
        gc(empty_store, 0)
        assert pooled(empty_store)
    assert gc(empty_store).freed >= MB
    assert not pooled(empty_store)


def test_a_failed_build_that_was_worked_in_is_spared(empty_store):
    kept = empty_store.root / ".store/kept/platform"
    write_files(kept, {"plain/file": "x", "open/file": "x", "edited/touched": ""})
    with empty_store.context() as shell:
        shell.store.hold(".store/kept/platform/open")
        gc(empty_store, None, 0)
    assert sorted(os.listdir(kept)) == ["edited", "open"]
    gc(empty_store, 0)
    assert not os.listdir(kept)


def test_plain_gc_never_takes_a_build_that_someone_worked_in(empty_store):
    kept = empty_store.root / ".store/kept/platform"
    files = {"build/src/a.c": "x", "about.json": "{}"}
    for name in ("plain", "entered", "edited"):
        write_files(kept / name, files | ({"touched": ""} if name == "entered" else {}))
        age(kept / name / "build/src/a.c", 50)
        age(kept / name / "about.json", 45)
    age(kept / "edited/build/src/a.c", 40)
    (empty_store.root / ".store/locks").mkdir()
    for name in os.listdir(kept):
        with empty_store.context() as context:
            used = Path(context.store.use_file(f".store/kept/platform/{name}"))
        age(write_files(used.parent, {used.name: ""}) / used.name, 40)
    assert f"kept {kept}/edited: someone has worked in it" in empty_store("gc").stdout
    assert sorted(os.listdir(kept)) == ["edited", "entered"]
    empty_store("gc", "--older-than", "30d")
    assert not os.listdir(kept)


def test_caches(empty_store):
    old, new, busy = (f"downloads/{digit * 64}" for digit in "abc")
    git = f"downloads/git-{'d' * 40}.tar"
    days = {old: 9, f"{old}.partial": 9, new: 0, busy: 9, git: 1, f"{git}.blake3": 9}
    stale, recent, locked = (f"compile/app-{digit * 32}" for digit in "123")
    earlier = [f"compile/{'e' * 32}/0/{name}" for name in (f"1/{'1' * 31}R", "stats")]
    for name, count in {stale: 9, recent: 1, locked: 9}.items():
        write_files(empty_store.cache, {f"{name}/0/anything": "x", f"{name}.lock": ""})
        age(empty_store.cache / name, count)
    days |= {"downloads/notes": 9} | dict.fromkeys(earlier, 0)
    write_files(empty_store.cache, dict.fromkeys(days, "x"))
    for name, count in days.items():
        age(empty_store.cache / name, count)

    def left():
        return {name for name in names if (empty_store.cache / name).exists()}

    names = {*days, stale, recent, locked}
    with file_locks.locked(f"{empty_store.cache}/{locked}.lock", shared=True):
        empty_store("gc", "--older-than", "7d", "--only", "compile")
    assert names - left() == {stale, *earlier}
    with file_locks.locked(f"{empty_store.cache}/downloads/locks/{'c' * 64}"):
        gc(empty_store, 7 * DAY)
    assert names - left() == {stale, locked, *earlier, old, f"{old}.partial"}
    gc(empty_store, None, 0)
    assert left() == {new, "downloads/notes"}
    assert not os.listdir(empty_store.cache / "compile")
    assert not os.listdir(empty_store.cache / "downloads/locks")


def test_a_linked_cache_is_not_ours(empty_store, tmp_path):
    theirs = write_files(tmp_path / "theirs", {"a" * 64: "x"})
    age(theirs / ("a" * 64), 99)
    empty_store.cache.mkdir()
    (empty_store.cache / "downloads").symlink_to(theirs)
    assert "is a link" in empty_store("gc").stderr
    assert os.listdir(theirs) == ["a" * 64]


def unprivileged(store, script, *options):
    """Run `script`, in which `"$@"` is the command, with no power over modes."""
    words = [
        "bwrap",
        "--unshare-user",
        "--uid",
        "1000",
        "--cap-drop",
        "ALL",
        "--dev-bind",
        "/",
        "/",
    ]
    words += [*map(str, options), "sh", "-ec", script, "sh", *COMMAND]
    done = subprocess.run(words, env=store.environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_locked_leftovers_go_and_no_mode_changes_through_a_link(empty_store, tmp_path):
    added(empty_store, "a", {"lib/deep/file": "x"})
    outside = write_files(tmp_path / "outside", {"file": "x"})
    left = write_files(empty_store.root / ".store/work/dead", {"ro/f": "x", "shut/in/f": "x"})
    (left / "ro/link").symlink_to(outside)
    for folder, mode in ((left / "ro", 0o555), (left / "shut", 0), (outside, 0o500)):
        folder.chmod(mode)
    unprivileged(empty_store, f'ls {left}/shut && exit 1; "$@" gc --older-than 0s')
    assert os.listdir(empty_store.root) == [".store"] and not left.exists()
    assert outside.stat().st_mode & 0o777 == 0o500 and (outside / "file").exists()


def test_a_full_disk(empty_store, tmp_path):
    tree = write_files(tmp_path / "tree", {"data": os.urandom(MB)})
    empty_store.root.mkdir()
    script = f"""
        "$@" add {tree} --name big --version 1
        if cat /dev/zero > "$STORE_ROOT/filler"; then exit 1; fi
        "$@" gc --older-than 0s
        head -c {MB} /dev/zero > "$STORE_ROOT/room"
    """
    assert "removed" in unprivileged(
        empty_store, script, "--size", 4 * MB, "--tmpfs", empty_store.root
    )
