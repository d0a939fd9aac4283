"""Run commands as another user. Only root can."""

import sys
from pathlib import Path

from tests.support.driver import REPOSITORY


def as_user(user, group):
    """Python or the repository may lie in root's home, of which only they are then mounted."""
    needed = [Path(folder).resolve() for folder in (sys.base_prefix, sys.prefix, REPOSITORY)]
    closed = {up for folder in needed for up in folder.parents if not up.stat().st_mode & 0o001}
    words = ["bwrap", "--dev-bind", "/", "/"]
    for folder in sorted(closed):
        words += ["--tmpfs", folder]
    for folder in (folder for folder in needed if closed & set(folder.parents)):
        words += ["--dir", folder.parent, "--ro-bind", folder, folder]
    return [*words, "setpriv", f"--reuid={user}", f"--regid={group}", "--clear-groups"]
