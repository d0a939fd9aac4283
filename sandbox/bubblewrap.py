"""Run a command in a bubblewrap sandbox, without privileges."""

import contextlib
import os
import re
import select
import signal
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from typing import IO

from msgspec.structs import astuple

from sandbox.errors import diagnose
from sandbox.resource_usage import usage_of
from sandbox.spec import Bind, Spec, Usage

_ETC = os.path.join(os.path.dirname(os.path.abspath(__file__)), "templates")
_SAMPLE_SECONDS = 0.25


def arguments(spec: Spec) -> list[str]:
    words = ["--unshare-user", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"]
    words += ["--uid", str(spec.user), "--gid", str(spec.user), "--hostname", spec.host_name]
    words += ["--cap-drop", "ALL"]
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
    watch: Callable[[Usage], None] = lambda usage: None,
) -> tuple[int, Usage]:
    """Run the command of `spec` in a sandbox, and return its exit status and its peak usage.

    All output is appended to `log`, which must be readable. `watch` is called four times a second.
    If it raises, every process is killed.
    """
    peak, offset = Usage(), log.seek(0, os.SEEK_END)
    # Not os.memfd_create, which conda's builds of Python lack.
    with tempfile.TemporaryFile() as status:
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
            pass_fds=[status.fileno()],
            start_new_session=True,
        )
        try:
            while not _ended(process):
                usage = usage_of(process.pid)
                peak = Usage(*map(max, astuple(peak), astuple(usage)))
                watch(usage)
        finally:
            if process.poll() is None:
                _kill(process, os.pread(status.fileno(), 4096, 0))
        # bubblewrap reports an exit code only for a command that it managed to start.
        if b"exit-code" not in os.pread(status.fileno(), 4096, 0) and process.returncode > 0:
            raise diagnose(os.pread(log.fileno(), 1 << 16, offset).decode(errors="replace"))
    return _status(process.returncode), peak


def enter(bubblewrap: Sequence[str], spec: Spec) -> int:
    """Run a sandboxed command on the user's terminal or pipes, and return its exit status."""
    words = [*arguments(spec), "--", *spec.command]
    if not (os.isatty(0) and os.isatty(1)):
        command = [*bubblewrap, "--new-session", *words]
        return _status(subprocess.run(command, env={}, umask=0o022).returncode)
    import pty

    # A terminal of its own gives the shell job control, and no hold on the user's terminal.
    status = pty.spawn(["/bin/sh", "-c", 'umask 022; exec env -i "$@"', "sh", *bubblewrap, *words])
    return _status(os.waitstatus_to_exitcode(status))


def _status(code: int) -> int:
    return code if code >= 0 else 128 - code


def _kill(process: "subprocess.Popen[bytes]", status: bytes) -> None:
    """Kill the sandbox, and wait for its first process, which ends after all others."""
    if found := re.search(rb'"child-pid": *(\d+)', status):
        # Where this fails, the processes die a moment after bubblewrap.
        with contextlib.suppress(OSError, AttributeError):
            _wait_for(int(found[1]), 10, kill=True)
    process.kill()
    process.wait()


def _ended(process: "subprocess.Popen[bytes]") -> bool:
    try:
        _wait_for(process.pid, _SAMPLE_SECONDS)
    except (OSError, AttributeError):
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_SAMPLE_SECONDS)
    return process.poll() is not None


def _wait_for(pid: int, seconds: float, kill: bool = False) -> None:
    """Wait up to `seconds` for a process to end. Without pidfd, raise OSError or AttributeError."""
    descriptor = os.pidfd_open(pid)
    try:
        if kill:
            signal.pidfd_send_signal(descriptor, signal.SIGKILL)
        poll = select.poll()
        poll.register(descriptor)
        poll.poll(1000 * seconds)
    finally:
        os.close(descriptor)
