"""A stand-in for cvmfs_server, after the behaviour of CVMFS 2.12. It is not CVMFS.

Below STORE_CVMFS_ROOT, `cvmfs/R` is the publisher's mount, `var/spool/cvmfs/R/rdonly` the last
revision, and `client/R` what a client sees. Each call is noted in `calls`. The script
`before-COMMAND`, if there is one, runs first, and ends the call if it fails. A file named
`stranger`, `lease-busy` or `publishing` puts the repository in that state.
"""

import contextlib
import getopt
import glob
import os
import re
import shutil
import sys

TOP = os.environ["STORE_CVMFS_ROOT"]
COMMAND = sys.argv[1]
_pairs, _rest = getopt.getopt(sys.argv[2:], "a:flm:t:x")
OPTIONS = dict(_pairs)
NAME, _, SUB = "".join(_rest).partition("/")
MOUNT, SPOOL = f"{TOP}/cvmfs/{NAME}", f"{TOP}/var/spool/cvmfs/{NAME}"
FLAG, SETTINGS = (
    f"{SPOOL}/in_transaction.lock",
    f"{TOP}/etc/cvmfs/repositories.d/{NAME}/server.conf",
)


def refuse_if(condition, code, text, stream=sys.stderr):
    if condition:
        print(text, file=stream)
        sys.exit(code)


def state(name):
    return os.path.exists(f"{TOP}/{name}")


def lines(file):
    with contextlib.suppress(FileNotFoundError), open(file) as stream:
        return stream.read().splitlines()
    return []


def note(name, line):
    with open(f"{TOP}/{name}", "a") as file:
        print(line, file=file)


def names(top):
    return sorted(os.path.relpath(f"{p}/{n}", top) for p, ds, fs in os.walk(top) for n in ds + fs)


def mirror(source, target):
    shutil.rmtree(target, ignore_errors=True)
    dropped = shutil.ignore_patterns(".wh.*", ".cvmfsgraft-*")
    shutil.copytree(source, target, symlinks=True, ignore=dropped)


def require_outside():
    inside = f"{os.getcwd()}/".startswith(f"{MOUNT}/")
    refuse_if(inside, 1, f"Current working directory is in {MOUNT}", sys.stdout)


def caller_writes():
    # If the caller was killed, the parent is one whose files only root may list.
    for link in glob.glob(f"/proc/{os.getppid()}/fd/*"):
        with contextlib.suppress(OSError):
            if os.readlink(link).startswith(f"{MOUNT}/") and os.lstat(link).st_mode & 0o200:
                return True
    return False


def is_bad(name):
    path = f"{MOUNT}/{name}"
    if os.path.basename(name) == ".cvmfscatalog":
        return os.path.islink(path) or "/" not in name
    if f"/{name}" in lines(f"{MOUNT}/.cvmfsdirtab"):
        return not os.lstat(path).st_mode & 0o200 and not os.path.exists(f"{path}/.cvmfscatalog")
    return False


def transaction():
    refuse_if(not os.path.exists(SETTINGS), 1, "Unable to find the configuration file")
    refuse_if(state("stranger"), 1, "No write permission to repository")
    refuse_if(os.path.exists(FLAG), 17, "another transaction is already open")
    refuse_if(state("lease-busy"), 16, "lease path busy")
    parent = os.path.dirname(SUB)
    refuse_if(not os.path.isdir(f"{MOUNT}/{parent}"), 2, f"non-existing path /{parent}")
    refuse_if(names(MOUNT) != names(f"{SPOOL}/rdonly"), 99, "stand-in: the mount was read-only")
    open(FLAG, "x").close()


def publish():
    tag = OPTIONS.get("-a", "")
    refuse_if(" " in tag, 1, "Spaces are not allowed in tag names")
    refuse_if(tag and tag in lines(f"{TOP}/revisions"), 1, f"Tag name '{tag}' is already in use")
    refuse_if(not os.path.exists(FLAG), 1, f"{NAME} is not in a transaction", sys.stdout)
    refuse_if(caller_writes(), 1, f"Open writable file descriptors on {NAME}", sys.stdout)
    require_outside()
    refuse_if(any(map(is_bad, names(MOUNT))), 1, "Synchronization failed")
    client = f"{TOP}/client/{NAME}"
    mirror(MOUNT, f"{SPOOL}/rdonly")
    mirror(MOUNT, client)
    mirror(client, MOUNT)
    for link in filter(os.path.islink, (f"{client}/{name}" for name in names(client))):
        text = re.sub(r"\$\(\w+(?::-([^)]*))?\)", r"\1", os.readlink(link))
        os.unlink(link)
        os.symlink(text, link)
    note("revisions", tag or "-")
    os.unlink(FLAG)


def abort():
    require_outside()
    refuse_if(state("publishing"), 22, "Could not acquire lock is_publishing.lock")
    refuse_if(not os.path.exists(FLAG), 22, f"{NAME} is not in a transaction")
    mirror(f"{SPOOL}/rdonly", MOUNT)
    os.unlink(FLAG)


def tags():
    for number, tag in enumerate(lines(f"{TOP}/revisions")):
        print(tag, "0" * 40, number)


def repositories():
    for name in os.listdir(f"{TOP}/cvmfs"):
        is_open = state(f"var/spool/cvmfs/{name}/in_transaction.lock")
        print(f"{name} (stratum0 / local{' - in transaction' * is_open})")


note("calls", " ".join(sys.argv[1:]))
if state(f"before-{COMMAND}"):
    import subprocess

    variables = os.environ | {"FLAG": FLAG, "MOUNT": MOUNT}
    if failed := subprocess.call(["sh", f"before-{COMMAND}"], cwd=TOP, env=variables):
        sys.exit(failed)
{"transaction": transaction, "publish": publish, "abort": abort, "tag": tags, "list": repositories}[
    COMMAND
]()
