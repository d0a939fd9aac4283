"""`store doctor` on hosts that bubblewrap makes faulty for it."""

import json
import os
import shutil
import subprocess

import pytest

from tests.support.driver import COMMAND, write_files
from tests.support.exports import Host

USER = ["bwrap", "--unshare-user", "--uid", "1000", "--dev-bind", "/", "/"]
# As Docker hides parts of /proc.
MASKED = ["--unshare-pid", "--proc", "/proc", "--tmpfs", "/proc/fs"]


def within(store, options, *words):
    command = [*USER, *map(str, options), *COMMAND, *words]
    done = subprocess.run(command, env=store.environment(), capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def faults(findings, check):
    found = [f for f in findings if f["check"] == check and f["level"] != "ok"]
    assert all(finding["remedy"] for finding in found)
    return " ".join(f"{f['level']}: {f['text']}; {f['remedy']}" for f in found)


def test_a_sound_host_has_no_problem(empty_store):
    findings = empty_store.json("doctor")
    checks = {"sandbox", "limits", "file system", "disk", "local cache", "caches", "gpus"}
    assert {finding["check"] for finding in findings} == checks
    assert not faults(findings, "sandbox")


@pytest.mark.parametrize(
    ("options", "step", "remedy"),
    [
        (["--disable-userns"], "namespace", "user.max_user_namespaces"),
        (["--unshare-pid", "--proc", "/proc", "--remount-ro", "/proc"], "id map", "AppArmor"),
        (MASKED, "/proc mount", "--weaken proc"),
    ],
)
def test_the_step_at_which_a_sandbox_fails_is_named(empty_store, options, step, remedy):
    done = within(empty_store, options, "doctor", "--json")
    said = faults(json.loads(done.stdout), "sandbox")
    assert done.returncode == 1 and f"at its {step} step" in said and remedy in said


def test_a_build_names_the_step_and_the_remedy_works_and_is_recorded(store, tmp_path):
    store.realise("shell")
    store.recipe("in-docker", "readlink /proc/self/exe >$out/exe")
    done = within(store, MASKED, "realise", "in-docker")
    assert done.returncode == 1 and "--weaken proc" in done.stderr
    assert within(store, MASKED, "realise", "in-docker", "--weaken", "proc").returncode == 0
    assert store.json("show", "in-docker")["manifest"]["provenance"]["weakened"] == ["proc"]
    export = within(store, ["--disable-userns"], "export", "in-docker", "--to", tmp_path / "tree")
    assert export.returncode == 0 and (tmp_path / "tree/init.sh").exists()


def test_loopback_as_apparmor_refuses_it(empty_store, tmp_path):
    stand_in = (
        "#!/bin/sh\necho 'bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted'; exit 1"
    )
    empty_store.env["PATH"] = f"{write_files(tmp_path / 'bin', {'bwrap': stand_in})}:/usr/bin:/bin"
    said = empty_store("doctor", code=1).stdout
    assert "at its loopback step" in said and "--weaken network" in said


def test_a_small_tmpfs_and_a_read_only_cache(empty_store):
    for folder in (root := empty_store.root, cache := empty_store.cache):
        folder.mkdir()
    options = ["--size", 10**7, "--tmpfs", root, "--ro-bind", cache, cache]
    findings = json.loads(within(empty_store, options, "doctor", "--json").stdout)
    assert "is on tmpfs" in faults(findings, "file system")
    assert f"problem: {root} has 10.0 MB free" in faults(findings, "disk")
    assert "cannot write" in faults(findings, "local cache")


def test_a_read_only_root_stops_no_other_check(empty_store):
    (root := empty_store.root).mkdir()
    findings = json.loads(within(empty_store, ["--ro-bind", root, root], "doctor", "--json").stdout)
    assert "problem" in faults(findings, "file system") and findings[-1]["check"] == "gpus"


def test_caches_keys_references_and_limits(empty_store, web, tmp_path):
    empty_store("keygen", key := tmp_path / "key")
    key.chmod(0o644)
    empty_store.settings.write_text(
        f'pull-from = ["{web.url}/none"]\npush-to = "cache"\nsigning-key = "key"\n'
        'memory = "9000T"\nreferences = ["absent"]'
    )
    findings = empty_store.json("doctor", code=1)
    assert web.url in faults(findings, "caches") and "no key is trusted" in faults(
        findings, "caches"
    )
    assert "anyone can read" in faults(findings, "pushing")
    assert "the kernel allows" in faults(findings, "limits")
    assert "has no store path" in faults(findings, "references")


def test_gpus_on_a_stand_in_host(empty_store, tmp_path):
    (hidden := tmp_path / "hidden").mkdir()
    host = Host(tmp_path / "host", hidden)
    host.nvidia("9.0", "8.0")
    host.amd(90402)
    variables = {"STORE_ROOT": host.folder / "root", "STORE_CACHE": host.folder / "cache"}
    # Its /proc is read-only, so no sandbox starts there.
    done = host.run(*COMMAND, "doctor", "--json", code=1, ROCR_VISIBLE_DEVICES="-1", **variables)
    findings = json.loads(done.stdout)
    assert "cuda: sm_90, sm_80" in [finding["text"] for finding in findings]
    assert "ROCR_VISIBLE_DEVICES='-1' hides every GPU; unset" in faults(findings, "gpus")


@pytest.mark.skipif(
    any(map(os.path.exists, ["/proc/driver/nvidia", "/sys/module/amdgpu", "/dev/kfd"]))
    or bool(shutil.which("nvidia-smi")),
    reason="this host has a GPU driver",
)
def test_having_no_gpu_is_no_fault(empty_store):
    findings = empty_store.json("doctor")
    assert [finding["level"] for finding in findings if finding["check"] == "gpus"] == ["ok", "ok"]
