"""The questions that a `store run` asks of its host, with answers that can be compared later."""

import _signal  # type: ignore[import-not-found]
import os
import stat

# Python ignores these, and a program that it starts would inherit that.
IGNORED_SIGNALS = (_signal.SIGPIPE, _signal.SIGXFSZ)
# The times and sizes of the kernel's files say nothing about their content.
_KERNEL_FILES = ("/proc/", "/sys/")


def answer(kind: str, subject: str) -> object:
    """Return what the question `kind` gives now for the file or variable `subject`.

    A file whose content matters gives a list that ends in the time of its last change. An error
    gives its number.
    """
    try:
        if kind == "open":
            return _content(subject)
        if kind in ("stat", "lstat"):
            status = os.stat(subject, follow_symlinks=kind == "stat")
            if stat.S_ISDIR(status.st_mode):
                return status.st_mode, status.st_ino, status.st_uid
            return _version(status)
        if kind == "variable":
            return os.environ.get(subject)
        if kind == "readlink":
            return os.readlink(subject)
        return os.access(subject, int(kind.removeprefix("access ")))
    except OSError as error:
        return error.errno


def _content(path: str) -> object:
    # NFS may answer a plain `stat` from its cache, but asks its server when a file is opened.
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        if path.startswith(_KERNEL_FILES):
            return b"".join(iter(lambda: os.read(descriptor, 1 << 16), b""))
        return _version(os.fstat(descriptor))
    finally:
        os.close(descriptor)


def _version(status: os.stat_result) -> list[int]:
    return [status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def shell_output(script: bytes, variables: dict[str, str]) -> bytes:
    """Return what the sh `script` prints with the environment `variables`. Raises OSError."""
    reader, writer = os.pipe()
    with open(reader, "rb") as output:
        try:
            pid = os.posix_spawn(
                "/bin/sh",
                [b"/bin/sh", b"-c", script],
                variables,
                file_actions=[
                    (os.POSIX_SPAWN_DUP2, writer, 1),
                    (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                ],
                setsigdef=IGNORED_SIGNALS,
            )
        finally:
            os.close(writer)
        printed = output.read()
    if os.waitpid(pid, 0)[1]:
        raise ChildProcessError("/bin/sh failed while it looked for this host's GPUs")
    return printed
