"""The script of docs/cluster.md, on a real Slurm with one node on loopback."""

import contextlib
import glob
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.driver import REPOSITORY, opened, output_of, write_files

pytestmark = pytest.mark.large
# What makes the manual's cluster fit this machine.
SMALLER = {
    "cores=32": "cores=1",
    '"120GB"': '"2GB"',
    "jobs=8": "jobs=2",
    "sleep(60)": "sleep(5)",
    '"127.0.0.1:8787"}': '"127.0.0.1:0", "host": "127.0.0.1"}',
    "worker_extra_args=[": 'worker_extra_args=["--host", "127.0.0.1", ',
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def slurm(tmp_path, idle_cluster):
    """The variables by which Slurm's commands find it. Each job has a $TMPDIR of its own."""
    if os.getuid() or not all(map(shutil.which, ["munged", "slurmctld", "slurmd", "sbatch"])):
        pytest.skip("takes root, and the packages munge, slurmctld, slurmd and slurm-client")
    pytest.importorskip("dask_jobqueue")
    folder = tmp_path / "slurm"
    text = Path(__file__).with_name("slurm.conf").read_text()
    text = text.format(folder=folder, control_port=free_port(), node_port=free_port())
    prolog = (
        f"#!/bin/sh\nmkdir {folder}/job$SLURM_JOB_ID\necho export TMPDIR={folder}/job$SLURM_JOB_ID"
    )
    write_files(folder, {"slurm.conf": text, "prolog": prolog, "munge.key": os.urandom(32)})
    variables = {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": os.environ["PATH"]}
    files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
    munged = ["munged", "-F", "-f", *(f"--{k}={folder}/munge.{v}" for k, v in files.items())]
    # Slurm listens on the address of the host's name.
    local = ["unshare", "--uts", "sh", "-c", 'hostname localhost; exec "$@"', "sh"]
    daemons = []
    try:
        for command in (munged, [*local, "slurmctld", "-D"], [*local, "slurmd", "-D"]):
            with open(folder / "log", "a") as log:
                daemons.append(subprocess.Popen(command, env=variables, stdout=log, stderr=log))
            idle_cluster.until((folder / "munge.socket").exists)
        idle_cluster.until(lambda: output_of("sinfo", "-ho%t", env=variables) == "idle")
        for daemon in daemons:
            found = psutil.Process(daemon.pid).net_connections()
            assert {c.laddr.ip for c in found} <= {"127.0.0.1"}
        yield variables
        output_of("scancel", "--partition=all", env=variables)
        idle_cluster.until(lambda: not output_of("squeue", "-h", env=variables))
    finally:
        for daemon in reversed(daemons):
            daemon.terminate()
            daemon.wait()


@pytest.fixture
def address(slurm, idle_cluster, empty_store, tmp_path):
    empty_store.settings.write_text(idle_cluster.settings)
    # The nodes have no network.
    empty_store.cache = idle_cluster.cache
    empty_store("fetch", "shell")
    script = re.search(r"(?s)```python\n(.*?)```", (REPOSITORY / "docs/cluster.md").read_text())[1]
    for old, new in SMALLER.items():
        assert old in script
        script = script.replace(old, new)
    shutil.copy(Path(__file__).with_name("loopback.py"), tmp_path / "sitecustomize.py")
    _, authority, _, cert, _, key = map(str, idle_cluster.tls)
    tls = {"CA_FILE": authority}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        tls |= {f"{role}__CERT": cert, f"{role}__KEY": key}
    variables = empty_store.environment() | slurm | {"PYTHONPATH": f"{REPOSITORY}:{tmp_path}"}
    variables |= {f"DASK_DISTRIBUTED__COMM__TLS__{name}": file for name, file in tls.items()}
    variables["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=tmp_path, env=variables, stdout=subprocess.PIPE
    ) as process:
        yield process.stdout.readline().decode().strip()
        process.send_signal(signal.SIGINT)


def test_a_cancelled_job_costs_only_its_own_build(
    address, slurm, idle_cluster, empty_store, store, tmp_path
):
    gate = "touch waiting; until [ -e go ]; do sleep 0.5; done"
    limbs = [f"limb{number}" for number in range(8)]
    empty_store.recipe("trunk", "echo wood >$out/word")
    for name in limbs:
        script = f"{gate}; echo {name} $(cat $TRUNK_ROOT/word) $out >$out/{name}"
        empty_store.recipe(name, script, requires=["trunk"])
    empty_store.recipe("crown", "cat /usr/limb? | sha256sum >$out/sum", requires=limbs)
    names = ["trunk", *limbs, "crown"]

    def waiting(root):
        return glob.glob(f"{root}/.store/work/*/*/sandbox/build/src/waiting")

    def finish(process, root):
        def ended():
            for file in waiting(root):
                with contextlib.suppress(FileNotFoundError):
                    Path(file).with_name("go").touch()
            return process.poll() is not None

        idle_cluster.until(ended, seconds=900)
        assert process.returncode == 0, log.read_text()

    with open(log := tmp_path / "said", "w") as said:
        flags = ["--cluster", address, *idle_cluster.tls]
        process = empty_store.start("realise", *names, *flags, stderr=said)
    jobs = f"{tmp_path}/slurm/job*/store"
    try:
        idle_cluster.until(lambda: len(waiting(jobs)) == 2 or process.poll(), seconds=900)
        assert process.poll() is None, log.read_text()
        output_of("scancel", "1", env=slurm)
        # The script asks for another.
        idle_cluster.until(lambda: output_of("squeue", "-ho%i", "-Si", env=slurm) == "2\n3")
        finish(process, jobs)
    finally:
        process.kill()
    there = process.communicate()[0].split()
    starts = [log.read_text().count(f"{name}: sent for") for name in names]
    assert sorted(starts) == [1] * 9 + [2], log.read_text()

    store.settings.write_text("")
    local = store.start("realise", *names)
    finish(local, store.root)
    out, said = local.communicate()
    assert len(here := out.split()) == 10 and all(f"{name}: built" in said for name in names)
    assert [opened(path).tree for path in there] == [opened(path).tree for path in here]
