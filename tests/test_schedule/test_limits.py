"""Memory, disk, time and silence."""

import hashlib
import time

import pytest

from sandbox.cgroup_limits import cpu_limit, memory_limit
from tests.support.driver import opened, write_files

# Each job holds 40 MB.
HUNGRY = """
    for job in $(seq $JOBS); do
        { head -c 40000000 /dev/zero; sleep 2; } | tail -c 40000000 | wc -c &
    done
    wait
    echo $JOBS >$out/jobs
"""


def recipe(store, name, script, keys):
    with open(store.recipe(name, script) / "recipe.toml", "a") as file:
        file.write(f"\n{keys}")


def test_a_build_that_passes_the_memory_limit_is_retried_and_the_next_is_admitted_by_that(store):
    store.recipe("hungry", HUNGRY)
    said = store("realise", "hungry", "-j4", "--memory", "115M").stderr
    assert "killed for memory" in said and "trying again with 2 jobs" in said
    assert (store.path("hungry") / "jobs").read_text() == "2\n"
    assert 80e6 < opened(store.path("hungry")).manifest.provenance.peak_memory < 115e6

    store.recipe("hungry", f"{HUNGRY}\n# edited")
    assert "killed" not in store("realise", "hungry", "-j4", "--memory", "115M").stderr
    assert (store.path("hungry") / "jobs").read_text() == "2\n"


def test_a_build_that_cannot_fit_is_reported_as_such(store):
    store.recipe("greedy", HUNGRY)
    said = store("realise", "greedy", "-j1", "--memory", "20M", code=1).stderr
    assert "killed for memory" in said and "the limit is 20.0 MB" in said
    assert "even one job" in said


def test_a_job_that_the_kernel_kills_is_retried_with_fewer(store):
    files = {"Makefile": b"all:\n\t[ $$JOBS = 1 ] || kill -9 $$$$\n"}
    store.recipe("shot", "make; echo $JOBS >$out/jobs", files=files, tools=["make"])
    assert "trying again with 1 job" in store("realise", "shot", "-j2").stderr
    assert (store.path("shot") / "jobs").read_text() == "1\n"


def test_declared_memory_sets_the_number_of_jobs(store):
    recipe(store, "declared", "echo $JOBS >$out/jobs", 'memory-per-job = "3G"')
    assert (store.realise("declared", "-j8", "--memory", "10G") / "jobs").read_text() == "3\n"


def test_too_little_disk_is_reported_before_the_build_starts(store):
    recipe(store, "vast", "true", 'disk = "9000T"')
    said = store("realise", "vast", code=1).stderr
    assert "vast needs 9000.0 TB of disk" in said and "building" not in said


def test_temporary_files_lie_on_the_build_disk(store):
    store.recipe("temporary", "stat -c %d $TMPDIR >$out/device")
    assert int((store.realise("temporary") / "device").read_text()) == store.root.stat().st_dev


@pytest.mark.parametrize(
    ("script", "key"),
    [("while sleep 0.1; do echo busy; done", "time-limit"), ("sleep 600", "silence-limit")],
)
def test_limits_stop_a_build(store, script, key):
    recipe(store, "endless", script, f'{key} = "1s"')
    assert f"stopped at its {key}" in store("realise", "endless", code=1).stderr


def test_output_keeps_a_build_within_its_limit_on_silence(store):
    script = "for n in $(seq 20); do echo $n | tee $out/x; sleep 0.2; done"
    recipe(store, "chatty", script, 'silence-limit = "3s"')
    assert (store.realise("chatty") / "x").read_text() == "20\n"


def test_a_bad_memory_flag_is_bad_usage(empty_store):
    assert "is not a size" in empty_store("realise", "x", "--memory", "lots", code=2).stderr


def test_a_check_that_is_killed_is_retried_without_the_script(store):
    check = "check.script = '[ $JOBS = 1 ] || kill -9 $$'"
    store.recipe("heavy-check", "echo $JOBS >$out/jobs", toml=check)
    assert "trying again with 1 job" in store("realise", "heavy-check", "-j2").stderr
    assert (store.path("heavy-check") / "jobs").read_text() == "2\n"


@pytest.mark.parametrize(
    ("group", "mount", "files"),
    [
        (
            "0::/batch/job",
            "/ {} rw - cgroup2 cgroup2 rw",
            {"batch/job/cpu.max": "max 100000", "batch/cpu.max": "50000 100000"}
            | {"batch/job/memory.max": "300000000", "batch/memory.max": "max"},
        ),
        (
            "3:cpu,memory:/docker/a1",
            "/docker/a1 {} rw - cgroup cgroup rw,cpu,memory",
            {"cpu.cfs_quota_us": "100000", "cpu.cfs_period_us": "100000"}
            | {"memory.limit_in_bytes": "300000000"},
        ),
    ],
    ids=["v2", "v1-in-a-container"],
)
def test_defaults_come_from_the_cgroup(tmp_path, group, mount, files):
    folder = write_files(tmp_path / "cgroup", files)
    mountinfo = f"30 25 0:26 {mount.format(folder)}\n"
    proc = str(write_files(tmp_path / "proc", {"cgroup": f"{group}\n", "mountinfo": mountinfo}))
    assert (cpu_limit(proc), memory_limit(proc)) == (1, 300_000_000)


def test_downloads_overlap_with_builds(store, web):
    """The server holds the file back until the other build has ended."""
    data, waited = b"fetched while another was built", []
    source = f'url = "{web.url}/late.txt", sha256 = "{hashlib.sha256(data).hexdigest()}"'
    store.recipe("early", "sleep 2; touch $out/x")
    store.recipe("late", "cp late.txt $out", toml=f"source = [{{ {source} }}]")
    early = store.path("early")

    class Files(dict):
        def get(self, _):
            while not early.exists() and len(waited) < 600:
                waited.append(time.sleep(0.1))
            return data if early.exists() else None

    web.files = Files()
    try:
        store("realise", "late", "early", "-j1")
    finally:
        (store.cache / "downloads" / hashlib.sha256(data).hexdigest()).unlink(missing_ok=True)
    assert waited
