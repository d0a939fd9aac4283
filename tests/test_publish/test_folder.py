import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from derivations.errors import Error
from store.base import disk, file_locks
from store.base.detect_directory_kind import AREA_RECORD
from store.build.add_directory import add_tree
from store.objects.published_area import LOCK_FILE, problems, read_area
from tests.support.driver import COMMAND, output_of, write_files
from tests.support.killing import killed_at, listing


def states(done):
    return {package.name: package.state for package in done.packages}


def test_a_closure_runs_without_the_store(site, built, area):
    printed = site("publish", "greet", "--to", area, "--view", "main").stdout
    assert printed.split() == [f"{area}/{built.old}", f"{area}/views/main"]
    disk.remove_tree(str(site.root))
    assert output_of(area / built.old / "bin/greet") == "hello old"
    assert output_of("sh", "-c", f". {area}/views/main/init.sh; greet") == "hello old"
    assert (area / built.lib / "share/where").read_text() == f"{area}/{built.lib}\n"
    marked = {str(marker.parent.relative_to(area)) for marker in area.rglob(".cvmfscatalog")}
    assert marked == {built.lib, built.old, f".versions/{read_area(area).views['main'].key}"}


def test_a_second_publish_writes_nothing(site, built, area, tmp_path):
    site.publish(tmp_path / "base", built.lib)

    def publish():
        return site.publish(area, built.old, built.old, view="main", over=[tmp_path / "base"])

    assert killed_at(0, publish, area)
    assert publish().changed
    assert not killed_at(0, publish, area)
    assert not publish().changed


def test_only_what_is_missing_is_written_and_the_view_moves(site, built, area):
    site.publish(area, built.old, view="main")
    first, inode = (area / "views/main").resolve(), (area / built.lib).stat().st_ino
    done = site.publish(area, built.new, view="main")
    assert states(done) == {"greeting": "present", "greet": "new"}
    assert (area / built.lib).stat().st_ino == inode
    assert output_of(area / "views/main/bin/greet") == "hello new"
    assert output_of(first / "bin/greet") == "hello old"

    assert site.publish(area, built.old, view="main").changed
    assert (area / "views/main").resolve() == first
    assert len(read_area(area).releases) == 2 and not problems(area)


def test_a_dry_run_counts_against_what_is_there(site, built, area):
    assert states(site.publish(area, built.old, dry_run=True))["greeting"] == "new"
    assert not area.exists()
    site.publish(area, built.old)
    before = listing(area)
    words = ["publish", "greet", "--set", "greet.whom=new", "--to", area, "--dry-run"]
    lines = [" ".join(line.split()) for line in site(*words).stdout.splitlines()]
    size = site.publish(area, built.new, dry_run=True).packages[-1].size
    assert size > 256
    assert lines[1:] == [
        f"new {built.new} 1 file {size} B +0 files, +0 B against {os.path.basename(built.old)}",
        f"new: 1 package, 1 file, {size} B",
        "present: 1 package, 2 files, 263 B",
    ]
    assert listing(area) == before


def test_a_staged_area_runs_at_its_prefix_and_keeps_it(site, built, area, tmp_path):
    staged = tmp_path / "staged"
    site.publish(staged, built.lib, prefix=str(area))
    assert site.publish(staged, built.old, view="main").view == f"{area}/views/main"
    with pytest.raises(Error, match=f"was published for {area}, not for /opt/other"):
        site.publish(staged, built.new, prefix="/opt/other")
    site.publish(tmp_path / "test", built.new, over=[staged])
    staged.rename(area)
    assert output_of(area / "views/main/bin/greet") == "hello old"
    assert output_of(tmp_path / "test" / built.new / "bin/greet") == "hello new"


def test_a_baseline_whose_name_no_search_path_can_hold(site, built, area, tmp_path):
    site.publish(tmp_path / "base", built.lib)
    odd = (tmp_path / "base").rename(tmp_path / "b\udcff")
    with pytest.raises(Error, match="an area cannot lie at"):
        site.publish(area, built.old, over=[odd])
    assert not area.exists()


def test_a_moved_area_is_not_added_to(site, built, area, tmp_path):
    site.publish(area, built.lib)
    with pytest.raises(Error, match="was published for"):
        site.publish(area.rename(tmp_path / "moved"), built.old)


@pytest.mark.parametrize("name", ["install.sh", "views/main/notes", "{lib}/bin/tool", ".store/x"])
def test_other_peoples_files_are_never_replaced(site, built, area, name):
    before = listing(write_files(area, {name.format(lib=built.lib): "theirs"}))
    with pytest.raises(Error, match=r"did not write it|is a store or an export"):
        site.publish(area, built.old, view="main")
    assert listing(area) == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--to", "{area}", "--view", "../x"], "a view cannot be named"),
        (["--to", "{area}", "--prefix", "opt"], "is not absolute"),
        (["--to", "{area}:x"], "an area cannot lie at"),
        (["--to", "{area}", "--tag", "v1"], "--tag goes only with --cvmfs"),
        (["--to", "{root}/inside"], "lies in the store"),
        (["--to", "{area}", "--reference", "{area}-not"], "is not a directory"),
    ],
)
def test_bad_usage(site, area, words, message):
    words = [word.format(area=area, root=site.root) for word in words]
    assert message in site("publish", "greet", *words, code=2).stderr
    assert not area.exists()


@pytest.mark.parametrize(("text", "message"), [("{", "damaged"), ('{"format": 2}', "format 2")])
def test_a_record_that_cannot_be_read_stops_everything(site, built, area, text, message):
    write_files(area, {AREA_RECORD: text})
    with pytest.raises(Error, match=message):
        site.publish(area, built.old)
    assert list(listing(area)) == [".store", AREA_RECORD]


def test_a_damaged_store_file_is_not_published(site, built, area):
    (site.root / built.lib / "share").chmod(0o755)
    disk.write_new(f"{site.root}/{built.lib}/share/greeting", b"goodbye\n")
    with pytest.raises(Error, match="was changed after it was stored"):
        site.publish(area, built.old, view="main")
    assert os.listdir(area) == [".store"] and not os.listdir(area / ".store/work")


def test_publishers_take_turns_and_the_wait_is_bounded(site, built, area):
    with file_locks.locked(f"{area}/{LOCK_FILE}"), pytest.raises(Error, match="gave up after"):
        site.publish(area, built.old, wait=0.1)
    jobs = {"a": built.old, "b": built.new, "c": built.old}
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda view: site.publish(area, jobs[view], view=view), jobs))
    assert read_area(area).views.keys() == jobs.keys() and not problems(area)


def test_a_deleted_path_is_named_and_published_again(site, built, area):
    site.publish(area, built.old, view="main")
    shutil.rmtree(area / built.lib)
    assert problems(area) == [f"{area}/{built.lib} is missing"]
    assert states(site.publish(area, built.old, view="main"))["greeting"] == "new"
    assert output_of(area / "views/main/bin/greet") == "hello old"


def test_a_collision_is_found_before_anything_is_written(site, built, area, tmp_path):
    with site.context() as context:
        rival = add_tree(context, str(write_files(tmp_path / "r", {"bin/greet": "x"})), "r", "1")
    with pytest.raises(Error, match="both hold bin/greet"):
        site.publish(area, built.old, rival.path, view="main")
    assert not area.exists()
    assert site.publish(area, built.old, built.new, rival.path).changed


def test_verifying_from_a_read_only_client(site, built, area, empty_store, as_client):
    site.publish(area, built.old, view="main")

    def verify():
        return as_client(empty_store, area, area, *COMMAND, "verify", area)

    assert (done := verify()).returncode == 0, done.stdout + done.stderr
    disk.write_new(f"{area}/{built.lib}/share/greeting", b"jello\n")
    disk.write_new(f"{area}/views/main/init.sh", b"")
    shutil.rmtree(area / built.old)
    assert (done := verify()).returncode == 1
    for name in ("share/greeting", "init.sh", f"{built.old} is missing"):
        assert name in done.stdout


@pytest.mark.parametrize("damage", [os.unlink, lambda file: file.write_text("echo other")])
def test_a_damaged_view_is_not_passed_as_published(site, built, area, damage):
    words = ("publish", "greet", "--to", area, "--view", "main")
    site(*words)
    version = (area / "views/main").resolve()
    text = (version / "init.sh").read_text()
    version.chmod(0o755)
    (version / "init.sh").chmod(0o644)
    damage(version / "init.sh")
    assert f"move {version} out of the area" in site(*words, code=1).stderr
    version.rename(area.parent / "damaged")
    site(*words)
    assert (area / "views/main/init.sh").read_text() == text
