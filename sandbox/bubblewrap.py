"""Run a spec under bubblewrap, without privileges."""

import os
import subprocess
import time
from collections.abc import Callable, Sequence
from typing import IO

from sandbox.errors import diagnose
from sandbox.spec import Bind, Outcome, Spec
from sandbox.usage import memory_of

_ETC = os.path.join(os.path.dirname(os.path.abspath(__file__)), "templates")
_SAMPLE_SECONDS = 0.5


def arguments(spec: Spec) -> list[str]:
    words = ["--unshare-user", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"]
    words += ["--uid", "1000", "--gid", "1000", "--hostname", "localhost", "--cap-drop", "ALL"]
    words += ["--die-with-parent", "--unshare-pid", "--dev", "/dev"]
    words += ["--ro-bind", "/proc", "/proc"] if "proc" in spec.weakened else ["--proc", "/proc"]
    if "network" not in spec.weakened:
        words.append("--unshare-net")
    for name in ("group", "hosts", "nsswitch.conf", "passwd"):
        words += ["--ro-bind", f"{_ETC}/{name}", f"/etc/{name}"]
    for mount in spec.mounts:
        if isinstance(mount, Bind):
            words += ["--bind" if mount.writable else "--ro-bind", mount.host, mount.inside]
        else:
            words += ["--symlink", mount.text, mount.inside]
    for name, value in spec.environment.items():
        words += ["--setenv", name, value]
    return [*words, "--remount-ro", "/", "--chdir", spec.directory]


def run(
    bubblewrap: Sequence[str],
    spec: Spec,
    log: IO[bytes],
    watch: Callable[[int], None] = lambda memory: None,
) -> Outcome:
    """Run to the end, with all output appended to `log`, a file that can also be read.

    `watch` gets the memory in use twice a second. If it raises, every process is killed.
    """
    started, peak, offset = time.monotonic(), 0, log.seek(0, os.SEEK_END)
    with open(os.memfd_create("status"), "rb") as status:
        process = subprocess.Popen(
            [
                *bubblewrap,
                *("--json-status-fd", str(status.fileno()), "--new-session", *arguments(spec)),
                *("--", *spec.command),
            ],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env={},
            umask=0o022,
            pass_fds=(status.fileno(), *spec.descriptors),
            start_new_session=True,
        )
        try:
            while not _ended(process):
                memory = memory_of(process.pid)
                peak = max(peak, memory)
                watch(memory)
        finally:
            process.kill()
            process.wait()
        # bubblewrap reports an exit code only for a command that it managed to start.
        if b"exit-code" not in os.pread(status.fileno(), 4096, 0) and process.returncode > 0:
            raise diagnose(os.pread(log.fileno(), 1 << 16, offset).decode(errors="replace"))
    code = process.returncode
    return Outcome(code if code >= 0 else 128 - code, time.monotonic() - started, peak)


def _ended(process: "subprocess.Popen[bytes]") -> bool:
    # Popen.wait backs off to 50 ms between looks, which small builds would feel.
    deadline = time.monotonic() + _SAMPLE_SECONDS
    while process.poll() is None:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True
