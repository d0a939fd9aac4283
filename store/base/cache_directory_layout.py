"""Name the files of the local cache (STORE_CACHE), and let a Unix group share them."""

import contextlib
import os
import re
import stat

from derivations.recipes.platforms import RULES

# A git commit. Build rules 1 and 2 wrote `git-` archives, which are collected but never read: their
# content depended on the git settings of whoever fetched them.
COMMIT = r"(?:commit|git)-[0-9a-f]{40}(?:[0-9a-f]{24})?"
# A name in `downloads`. The one group that matches is the name of its lock.
DOWNLOAD = re.compile(
    rf"([0-9a-f]{{64}})(?:\.partial|\.note)?|({COMMIT})\.tar(?:\.(?:blake3|partial|work))?"
)
DOWNLOAD_LOCK = re.compile(rf"[0-9a-f]{{64}}|{COMMIT}")
# A file below `compile` that build rules 1 and 2 wrote, when all packages shared one cache.
OLD_COMPILED = re.compile(
    r"[0-9a-f]{32}/(?:(?:[0-9a-f]/)+(?:[0-9a-v]{28,}[^/]*|stats|CACHEDIR\.TAG)|ccache\.conf"
    r"|lock/subdir_[^/]*|tmp/(?:inode-cache|\.cleaned|[^/]*\.tmp\.)[^/]*)"
)


def commit_archive(commit: str, rules: int = RULES) -> str:
    """Return the name that the archive of a git commit has in `downloads` and in signed caches."""
    return f"git-{commit}.tar" if rules < 3 else f"commit-{commit}.tar"


def cache_directory(cache: str, name: str) -> str:
    """Create `<cache>/<name>`. If the group may write to `cache`, it may write there too."""
    os.makedirs(directory := cache, exist_ok=True)
    top = os.stat(cache)
    for part in name.split("/"):
        with contextlib.suppress(FileExistsError):
            os.mkdir(f"{directory}/{part}")
        directory = f"{directory}/{part}"
        if top.st_mode & stat.S_IWGRP and not os.path.islink(directory):
            _open_to_group(directory, top.st_gid)
    return directory


def share_with_group(*files: str) -> None:
    """Make each file group-readable, whatever the umask, if its directory is group-writable."""
    for file in files:
        if os.stat(os.path.dirname(file)).st_mode & stat.S_IWGRP:
            with contextlib.suppress(PermissionError):
                os.chmod(file, stat.S_IMODE(os.stat(file).st_mode) | stat.S_IRGRP)


def _open_to_group(directory: str, group: int) -> None:
    status, wanted = os.stat(directory), stat.S_IRWXG | stat.S_ISGID
    if status.st_mode & wanted != wanted:
        with contextlib.suppress(OSError):
            os.chown(directory, -1, group)
            os.chmod(directory, stat.S_IMODE(status.st_mode) | wanted)
