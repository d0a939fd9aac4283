"""Run one scenario again and again, with a fault at each of its steps in turn.

steps.c must be preloaded. Arguments: the scenario, the fault, and the stride between steps.
Prints how many steps were tried.
"""

import ctypes
import gc
import itertools
import os
import re
import signal
import stat
import subprocess
import sys
from functools import partial
from pathlib import Path

from store.base.disk import EPOCH, read_bytes, remove_tree
from tests.test_faults import project_scenarios, scenarios

STEPS = ctypes.CDLL(os.environ.pop("LD_PRELOAD"))
FAULTS = {"kill": 1, "full": 2}
NOT_REACHED = 99
SCENE = "../scene"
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


def state():
    """All that is on the disk, but for the times that differ from run to run."""
    found = set()
    for directory, directories, files in os.walk("."):
        for path in (f"{directory}/{name}" for name in (*directories, *files)):
            status = os.lstat(path)
            read = {stat.S_IFLNK: os.readlink, stat.S_IFREG: read_bytes}
            content = read.get(stat.S_IFMT(status.st_mode), str)(path)
            found.add((path, status.st_mode, status.st_nlink, status.st_mtime == EPOCH, content))
    return frozenset(found)


def restore():
    for name in os.listdir():
        remove_tree(name)
    subprocess.run(["cp", "-a", f"{SCENE}/.", "."], check=True)


def interrupt(command, fault, step):
    def ending():
        return 0 if STEPS.has_fired() else NOT_REACHED

    # `store run` does not return.
    os.execvpe = lambda *_: os._exit(ending())
    STEPS.arm(FAULTS[fault], step)
    code, output = scenarios.attempt(*command)
    assert code == 0 or (code == 1 and "space" in output), output
    return ending()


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
    scene = (vars(scenarios) | vars(project_scenarios))[name]()
    if fault == "power":
        assert not (unsynced := unsynced_names(scene.command)), unsynced
        return 1

    def finish(again):
        again() if again else scenarios.run(*scene.command)
        scene.check()
        assert scene.result(), "the command did not do its work"
        return listing()

    subprocess.run(["cp", "-a", ".", SCENE], check=True)
    restore()
    scene.before()
    expected, failures, recovered = finish(None), [], set()
    # The code has been imported by now. Collections would only copy its pages after each fork.
    gc.freeze()
    for tried in itertools.count():
        restore()
        scene.before()
        step = 1 + tried * int(stride)
        code = scenarios.in_child(partial(interrupt, scene.command, fault, step))
        if code == NOT_REACHED:
            assert not failures, "\n".join(failures)
            return tried
        try:
            assert code == (-signal.SIGKILL if fault == "kill" else 0), f"exit code {code}"
            # A command cleans up after an error, so many full disks leave the very same files.
            if fault == "full":
                if (left := state()) in recovered:
                    continue
                recovered.add(left)
            scene.check()
            assert not (differences := finish(scene.again).items() ^ expected.items()), differences
        except (AssertionError, OSError) as error:
            failures.append(f"after step {step}: {error}")


if __name__ == "__main__":
    print(main(*sys.argv[1:]))
