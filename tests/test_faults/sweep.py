"""Run one scenario again and again, with a fault at each of its steps in turn.

steps.c must be preloaded. Arguments: the scenario, the fault, and the stride between steps.
Prints how many steps were tried.
"""

import ctypes
import itertools
import os
import re
import signal
import stat
import subprocess
import sys
import traceback
from pathlib import Path

from store.base.disk import remove_tree
from tests.test_faults import scenarios

STEPS = ctypes.CDLL(os.environ.pop("LD_PRELOAD"))
FAULTS = {"kill": 1, "full": 2}
NOT_REACHED = 99
VIEWS = "store/.store/views"
# Locks and times of use are empty, gc clears them, and a log or a kept build is no leftover.
_INCIDENTAL = re.compile(
    r"\.store/(locks|used|logs|kept|views)$|^downloads/(downloads/locks|pack-indexes|compile)"
)
# The id of a push covers its time.
_PUSH_ID = re.compile(r"(/history/[^/]+)/[0-9a-f]{32}")
_UNFINISHED = re.compile(r"/\.store/(work|logs|kept)/|/\.(partial|removed)|/downloads/")


def listing():
    found = {}
    for folder, folders, files in os.walk("."):
        folders[:] = [name for name in folders if not _INCIDENTAL.search(f"{folder}/{name}"[2:])]
        for name in [*folders, *files]:
            mode = os.lstat(path := f"{folder}/{name}").st_mode
            kind = os.readlink(path) if stat.S_ISLNK(mode) else stat.filemode(mode)
            found[_PUSH_ID.sub(r"\1/ID", path)] = kind
    return found


def restore(scene):
    """The sandbox's view is too large to copy each time, and so stays."""
    if has_views := os.path.isdir(VIEWS):
        os.rename(VIEWS, "../views")
    if os.path.isdir(scene):
        for name in os.listdir():
            remove_tree(name)
        subprocess.run(["cp", "-a", f"{scene}/.", "."], check=True)
    else:
        subprocess.run(["cp", "-a", ".", scene], check=True)
    if has_views:
        os.rename("../views", VIEWS)


def in_child(function):
    if not (child := os.fork()):
        try:
            os._exit(function())
        except BaseException:
            traceback.print_exc()
        os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def interrupt(command, fault, step):
    STEPS.arm(FAULTS[fault], step)
    code, output = scenarios.attempt(*command)
    assert code == 0 or (code == 1 and "space" in output), output
    return 0 if STEPS.has_fired() else NOT_REACHED


def unsynced_names(command):
    """Run `command`, and list the files that got a lasting name before their data was synced."""
    seen, unsynced = [], []

    def watch(event, arguments):
        if event in ("os.rename", "os.link"):
            source, target = map(Path, arguments[:2])
            if not _UNFINISHED.search(str(target.absolute())):
                for file in [source, *source.rglob("*")]:
                    status = file.lstat()
                    seen.append(file)
                    if stat.S_ISREG(status.st_mode) and status.st_size:
                        unsynced.extend([file] * STEPS.is_dirty(ctypes.c_ulong(status.st_ino)))

    STEPS.arm(0, 0)
    sys.addaudithook(watch)
    scenarios.run(*command)
    assert seen
    return unsynced


def main(name, fault, stride):
    command, check = getattr(scenarios, name)()
    if fault == "power":
        assert not (unsynced := unsynced_names(command)), unsynced
        return 1
    restore("../scene")
    scenarios.run(*command)
    expected, failures = listing(), []
    for tried in itertools.count():
        restore("../scene")
        step = 1 + tried * int(stride)
        code = in_child(lambda: interrupt(command, fault, step))  # noqa: B023
        if code == NOT_REACHED:
            assert not failures, "\n".join(failures)
            return tried
        try:
            assert code == (-signal.SIGKILL if fault == "kill" else 0), f"exit code {code}"
            check()
            scenarios.run(*command)
            check()
            assert not (differences := listing().items() ^ expected.items()), differences
        except AssertionError as error:
            failures.append(f"after step {step}: {error}")


if __name__ == "__main__":
    print(main(*sys.argv[1:]))
