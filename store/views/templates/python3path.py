"""Run as Python starts: add the directories of PYTHON3PATH, by which CMS loads packages."""

import os
import site
import sys


def suits(directory: str) -> bool:
    """Whether the packages in `directory` are meant for this Python."""
    top, found, below = directory.rpartition("/lib/python3.")
    if not found:
        return True
    # A view with a Python of its own gives its packages only to that one, which needs no variable.
    if os.path.exists(f"{top}/.store/view.msgpack") and os.path.exists(f"{top}/bin/python3"):
        return False
    return below.partition("/")[0] == str(sys.version_info.minor)


def main(here: str) -> None:
    """Put the directories, and what their .pth files add, before the site directory `here`."""
    wanted = [name for name in os.environ.get("PYTHON3PATH", "").split(":") if name and suits(name)]
    if sys.flags.ignore_environment or not wanted:
        return
    known = set(map(os.path.realpath, sys.path))
    new = [name for name in dict.fromkeys(map(os.path.realpath, wanted)) if name not in known]
    start, end = sys.path.index(here), len(sys.path)
    # As in one prefix, each .pth file can import every package.
    sys.path[start:start] = new
    for directory in new:
        site.addsitedir(directory)
    added = sys.path[end + len(new) :]
    del sys.path[end + len(new) :]
    start = sys.path.index(here)
    sys.path[start:start] = added
