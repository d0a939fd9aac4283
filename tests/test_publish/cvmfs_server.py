"""A stand-in for cvmfs_server, after the behaviour of CVMFS 2.12. It is not CVMFS.

Below STORE_CVMFS_ROOT, `cvmfs/R` is the publisher's mount, and `var/spool/cvmfs/R/rdonly` the
revision that it rests on. The stratum 0 is the folder that CVMFS_STRATUM0 names, and `client/R` is
what a client sees. Each call is noted in `calls`. The scripts `before-COMMAND` and `before-lease`
run at those moments, and end the call if they fail. A file named `stranger`, `lease-busy`,
`publishing`, `reader` or `expired` puts the repository in that state, and `key` holds the folder
that the gateway lets this host change.

As a gateway does with a nested catalog, a publish replaces the leased folder whole.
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
    with open(os.path.join(TOP, name), "a") as file:
        print(line, file=file)


def setting(key):
    return next((s.partition("=")[2] for s in lines(SETTINGS) if s.startswith(f"{key}=")), "")


def hook(name):
    if state(f"before-{name}"):
        import subprocess

        variables = os.environ | {"FLAG": FLAG, "MOUNT": MOUNT}
        if failed := subprocess.call(["sh", f"before-{name}"], cwd=TOP, env=variables):
            sys.exit(failed)


def newest():
    return int(lines(f"{STRATUM0}/.cvmfspublished")[1][1:])


def refresh():
    with contextlib.suppress(OSError):
        if int(os.getxattr(f"{SPOOL}/rdonly", "user.revision")) == newest():
            return
    refuse_if(state("reader"), 1, f"umount: {MOUNT}: target is busy.")
    mirror(f"{STRATUM0}/tree", f"{SPOOL}/rdonly")
    mirror(f"{STRATUM0}/tree", MOUNT)
    os.setxattr(f"{SPOOL}/rdonly", "user.revision", b"%d" % newest())


def names(top):
    return sorted(os.path.relpath(f"{p}/{n}", top) for p, ds, fs in os.walk(top) for n in ds + fs)


def mirror(source, target):
    shutil.rmtree(target, ignore_errors=True)
    dropped = shutil.ignore_patterns(".wh.*", ".cvmfsgraft-*")
    if os.path.isdir(source):
        shutil.copytree(source, target, symlinks=True, ignore=dropped)
    # Owners are kept, and only root can copy them.
    for name in ["", *names(target)] if os.geteuid() == 0 and os.path.isdir(target) else ():
        os.lchown(f"{target}/{name}", os.lstat(f"{source}/{name}").st_uid, -1)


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
    refuse_if(state("expired"), 5, "cannot load whitelist [expired whitelist]")
    refuse_if(os.path.exists(FLAG), 17, "another transaction is already open")
    refresh()
    hook("lease")
    refuse_if(state("lease-busy"), 16, "lease path busy")
    refuse_if(not SUB.startswith("".join(lines(f"{TOP}/key"))), 1, "cannot parse session token")
    parent = os.path.dirname(SUB)
    refuse_if(not os.path.isdir(f"{MOUNT}/{parent}"), 2, f"non-existing path /{parent}")
    refuse_if(names(MOUNT) != names(f"{SPOOL}/rdonly"), 99, "stand-in: the mount was read-only")
    with open(FLAG, "x") as flag:
        flag.write(SUB)


def publish():
    tag = OPTIONS.get("-a", "")
    refuse_if(" " in tag, 1, "Spaces are not allowed in tag names")
    refuse_if(tag and tag in lines(f"{TOP}/revisions"), 1, f"Tag name '{tag}' is already in use")
    refuse_if(not os.path.exists(FLAG), 1, f"{NAME} is not in a transaction", sys.stdout)
    refuse_if(caller_writes(), 1, f"Open writable file descriptors on {NAME}", sys.stdout)
    require_outside()
    question = f"WARNING! There are open read-only file descriptors in {MOUNT}\n"
    refuse_if(state("reader"), 1, f"{question}Do you want to proceed anyway? (y/N)", sys.stdout)
    refuse_if(any(map(is_bad, names(MOUNT))), 1, "Synchronization failed")
    client, lease, revision = f"{TOP}/client/{NAME}", "".join(lines(FLAG)), newest() + 1
    mirror(f"{MOUNT}/{lease}", f"{STRATUM0}/tree/{lease}")
    with open(f"{STRATUM0}/.cvmfspublished", "w") as manifest:
        manifest.write(f"C{'0' * 40}\nS{revision}\n--\nS0\n")
    mirror(f"{STRATUM0}/tree", client)
    if setting("CVMFS_UPSTREAM_STORAGE").startswith("gw,"):
        mirror(f"{SPOOL}/rdonly", MOUNT)
    else:
        refresh()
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


def mount():
    refuse_if(state("expired"), 1, f"Failed to mount {NAME}")
    refuse_if(os.path.exists(FLAG), 99, "stand-in: this would spoil the open transaction")
    refresh()


def tags():
    for number, tag in enumerate(lines(f"{TOP}/revisions")):
        print(tag, "0" * 40, number)


def repositories():
    for name in os.listdir(f"{TOP}/cvmfs"):
        is_open = state(f"var/spool/cvmfs/{name}/in_transaction.lock")
        print(f"{name} (stratum0 / local{' - in transaction' * is_open})")


STRATUM0 = setting("CVMFS_STRATUM0").removeprefix("file://")
note("calls", " ".join(sys.argv[1:]))
hook(COMMAND)
COMMANDS = {"transaction": transaction, "publish": publish, "abort": abort, "mount": mount}
(COMMANDS | {"tag": tags, "list": repositories})[COMMAND]()
