"""Kill a call before each of its writes in turn."""

import itertools
import os
import signal
import sys
import traceback

_WRITES = {"os.mkdir", "os.rename", "os.symlink", "os.link", "os.remove", "os.rmdir", "os.chmod"}


def killed_at(step, call, below):
    """Run `call` in a child, which gets SIGKILL at that write below `below`. False if it ended."""
    if pid := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert code in (0, -signal.SIGKILL)
        return code != 0
    count = itertools.count()

    def watch(event, arguments):
        writes = event in _WRITES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
        if (
            writes
            and any(str(a).startswith(str(below)) for a in arguments[:2])
            and next(count) == step
        ):
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        sys.addaudithook(watch)
        call()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def listing(folder):
    """Each name below `folder` with its mode and its bytes or link text."""
    found = {}
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            path = f"{parent}/{name}"
            if os.path.islink(path):
                content = os.readlink(path)
            elif name in files:
                with open(path, "rb") as file:
                    content = file.read()
            else:
                content = None
            found[os.path.relpath(path, folder)] = os.lstat(path).st_mode, content
    return found
