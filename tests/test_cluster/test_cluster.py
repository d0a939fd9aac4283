import contextlib
import glob
import signal
from pathlib import Path

import psutil
import pytest

from store.cluster.choose_workers import place
from store.cluster.messages import Resources
from store.schedule.job_allocation_policy import Cost
from tests.support.driver import opened

PATCH = "--- a/word\n+++ b/word\n@@ -1 +1 @@\n-old\n+patched\n"
GATE = "touch waiting; until [ -e go ]; do sleep 0.5; done"


@pytest.fixture
def client(store, cluster):
    store.realise("shell")
    store.settings.write_text(cluster.settings)
    return store


def sleeping(cluster):
    """The names of the workers on which a build sleeps."""
    names = []
    for name, (_, process) in cluster.workers.items():
        try:
            children = psutil.Process(process.pid).children(recursive=True)
            names += [name] * any(child.name() == "sleep" for child in children)
        except psutil.NoSuchProcess:
            continue
    return names


def at_the_gate(machine):
    pattern = f"{machine.root}/.store/work/*/*/sandbox/build/src/waiting"
    return [Path(file).with_name("go") for file in glob.glob(pattern)]


def finish(cluster, process, machines):
    """Let every build through its gate. Returns what the command printed."""

    def ended():
        for gate in (gate for machine in machines for gate in at_the_gate(machine)):
            with contextlib.suppress(FileNotFoundError):
                gate.touch()
        return process.poll() is not None

    cluster.until(ended)
    out, said = process.communicate()
    assert process.returncode == 0, said
    return out, said


def test_a_graph_survives_the_death_of_a_worker_and_equals_a_local_build(
    client, cluster, new_store
):
    folder = client.recipe(
        "trunk", "echo on a worker; cp word $out", files={"word": "old\n"}, toml='patches = ["p"]'
    )
    (folder / "p").write_text(PATCH)
    (folder / "src/link").symlink_to("word")
    limbs = [f"limb{number}" for number in range(3)]
    for name in limbs:
        script = f"{GATE}; echo {name} $(cat $TRUNK_ROOT/word) $out >$out/{name}"
        client.recipe(name, script, requires=["trunk"])
    client.recipe("crown", "cat /usr/limb? | sha256sum >$out/sum", requires=limbs)
    names = ["trunk", *limbs, "crown"]

    process = client.start("realise", "crown", *cluster.flags)
    machines = [machine for machine, _ in cluster.workers.values()]
    cluster.until(lambda: all(map(at_the_gate, machines)) or process.poll() is not None)
    assert process.poll() is None, process.communicate()
    cluster.workers["two"][1].kill()
    _, said = finish(cluster, process, machines)
    assert "starting again" in said and "crown: pulled from" in said
    assert client("log", "trunk").stdout.endswith("on a worker\n")

    remote = [opened(line) for line in client("path", *names).stdout.split()]
    client.settings.write_text("")
    local = new_store("shell")
    out, _ = finish(cluster, local.start("realise", *names, "-j3"), [local])
    built = [opened(line) for line in out.split()]
    assert [p.manifest.content for p in remote] == [p.manifest.content for p in built]
    assert all(path.manifest.provenance.jobs <= 2 for path in remote)


def test_a_failure_comes_back_with_its_cause_and_log_and_the_rest_goes_on(client, cluster):
    client.recipe("far-bad", "seq 500; echo 'a.c:1:1: error: no good'; seq 500; exit 1")
    client.recipe("far-user", "true", requires=["far-bad"])
    client.recipe("far-fine", "touch $out/x")
    said = client("realise", "far-user", "far-fine", "-k", *cluster.flags, code=1).stderr
    assert "1 failed, 1 skipped, 1 made" in said and "far-bad: a.c:1:1: error: no good" in said
    assert f"the whole log is {client.root}/" in said
    assert len(client("log", "far-bad").stdout.splitlines()) == 1001
    assert client.path("far-fine").exists()


def test_the_log_comes_as_it_grows_and_ctrl_c_stops_the_build(client, cluster):
    client.recipe("far-stuck", "echo so far; sleep 600")
    process = client.start("realise", "far-stuck", *cluster.flags)
    logs = client.root / ".store/logs"
    cluster.until(lambda: [log for log in logs.glob("*/*/far-stuck/*") if log.stat().st_size])
    assert cluster.until(lambda: sleeping(cluster))
    process.send_signal(signal.SIGINT)
    assert "interrupted" in process.communicate()[1]
    cluster.until(lambda: not sleeping(cluster))


def test_a_stranger_and_an_untrusted_worker_are_refused(client, cluster, stranger, tmp_path):
    client.recipe("far-never", "true")
    client.env["DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT"] = "3s"
    said = client("realise", "far-never", "--cluster", cluster.address, *stranger, code=1).stderr
    assert f"cannot connect to {cluster.address}" in said

    client.env.clear()
    client("keygen", tmp_path / "other")
    client.settings.write_text(cluster.settings.replace(f"{cluster.folder}/key", "other"))
    said = client("realise", "far-never", *cluster.flags, code=1).stderr
    assert "which is not among trusted-keys here" in said


def test_the_death_of_the_scheduler_is_an_error_and_stops_the_build(client, cluster):
    """The last that can use the cluster."""
    client.recipe("far-orphan", "sleep 600")
    process = client.start("realise", "far-orphan", *cluster.flags)
    cluster.until(lambda: sleeping(cluster))
    cluster.processes[0].kill()
    said = process.communicate()[1]
    assert process.returncode == 1 and "is gone" in said and "Traceback" not in said
    cluster.until(lambda: not sleeping(cluster))


def test_missing_settings_and_a_bad_address_are_bad_usage(empty_store):
    empty_store.recipe("app")
    said = empty_store("realise", "app", "--cluster", "127.0.0.1:1", code=2).stderr
    assert "does not set push-to, signing-key, trusted-keys" in said
    empty_store.settings.write_text('push-to = "c"\nsigning-key = "k"\ntrusted-keys = ["k.pub"]')
    said = empty_store("realise", "app", "--cluster", "127.0.0.1", code=2).stderr
    assert "is not a scheduler's address" in said


def test_a_build_is_offered_to_the_workers_that_have_its_cores_and_memory():
    whole = {"big": Resources(16, 64), "small": Resources(16, 16)}
    hungry, lean = Cost(1, 100, 8, 8), Cost(1, 100, 1, 0)
    assert place(hungry, 16, whole, whole) == (Resources(8, 64), ["big"])
    assert place(lean, 4, whole, whole) == (Resources(4, 4), ["big", "small"])
    # Two jobs on the small one would take four times as long.
    assert place(hungry, 16, whole, whole | {"big": Resources(1, 4)}) is None
    assert place(Cost(1, 1, 999, 999), 4, whole, whole) == (Resources(1, 64), ["big"])


@pytest.mark.large
def test_a_projects_pins_are_made_on_workers(client, cluster, tmp_path):
    (tmp_path / "store.toml").write_text('pypi.six = "==1.16.0"')
    client("lock", cwd=tmp_path)
    client("realise", *cluster.flags, cwd=tmp_path)
    assert [w for w, _ in cluster.workers.values() if list(w.root.glob("*/*/pypi+six/1.16.0-*"))]
    client("run", "--", "python3", "-c", "import six", cwd=tmp_path)
