"""Install packages with their own installers. Each gives the words that run a command there."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

from store.base import disk, file_locks
from store.registries.interface import registry_named
from store.settings import load_settings

HOME = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "store-tests/installers").expanduser()


def conda(packages, locked, compiles=False):
    """`locked` maps names to the versions that store took. `compiles` adds a compiler and tools."""
    specs = [f"{name}=={version}" for name, version in sorted(locked.items())]
    if compiles:
        specs += ["gcc 13.*", "cmake", "make", "pkg-config"]
    create = [_tool("micromamba"), "create", "-qy", "-r", HOME / "mamba", "-c", "conda-forge"]
    prefix = _once(specs, lambda folder: [*create, "-p", folder, *specs])
    return [_tool("micromamba"), "run", "-r", HOME / "mamba", "-p", prefix]


def pypi(packages, locked, compiles):
    python = conda([], {"python": "3.12.*", "pip": "25.*"})
    specs = [f"{name}=={version}" for name, version in sorted(locked.items())]
    script = 'python -m venv --without-pip "$0" && pip --python "$0" install -q "$@"'
    prefix = _once(specs, lambda folder: [*python, "sh", "-c", script, folder, *specs])
    return ["env", f"PATH={prefix}/bin:{os.defpath}"]


def debian(packages, locked, compiles):
    """apt and dpkg fill one Debian 13 root for all cases. This needs root."""
    packages = [*packages, "man-db", "gcc", "libc6-dev", "cmake", "make", "pkgconf"]
    mirror = next(iter(registry_named("debian").places(load_settings()).urls)).reveal()
    create = [_tool("mmdebstrap"), "-q", "--variant=essential", f"--include={','.join(packages)}"]
    root = _once(packages, lambda folder: [*create, "trixie", folder, mirror])
    mounts = ["--ro-bind", root, "/", "--dev", "/dev", "--proc", "/proc", "--bind", ".", "/tmp"]
    return [_tool("bwrap"), *mounts, "--chdir", "/tmp"]


def _tool(name):
    found = shutil.which(name)
    assert found, f"the comparison needs {name}"
    return found


def _once(key, command):
    """The folder that `command(folder)` makes, which is kept between runs."""
    folder = HOME / hashlib.sha256(repr(key).encode()).hexdigest()[:12]
    with file_locks.locked(f"{folder}.lock"):
        if not (done := folder.with_suffix(".done")).exists():
            disk.remove_tree(str(folder))
            subprocess.run(command(folder), check=True)
            done.touch()
    return folder
