"""Run as Python starts: this tree's packages are found, and pip is there."""

import io
import os
import site
import sys


class BundledPip:
    """Where no pip is installed, the one that comes with Python serves."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name != "pip":
            return None
        import glob
        from importlib.machinery import PathFinder

        stdlib = glob.escape(os.path.dirname(os.__file__))
        return PathFinder.find_spec(name, glob.glob(f"{stdlib}/ensurepip/_bundled/pip-*.whl"))


def main(here: str, names: list[str]) -> None:
    """`names` are further site directories, relative to this one."""
    prefix, link, _ = sys.executable.rpartition("/.python-bin/")
    if link:
        # A script's launcher cannot choose argv[0], so it started Python by this other name.
        for name in ("executable", "_base_executable"):
            if getattr(sys, name).startswith(prefix + link):
                setattr(sys, name, f"{prefix}/bin/python3")
    sys.meta_path.append(BundledPip())
    ours = [os.path.realpath(f"{here}/{name}") for name in names]
    if new := [directory for directory in ours if directory not in sys.path]:
        # As in one prefix, each .pth file can import every package.
        sys.path += new
        known = set(sys.path)
        for directory in new:
            site.addsitedir(directory, known)
    # Python compiles this file at each start, so what few users need lies in another.
    if not sys.flags.no_user_site and os.path.isdir(user := site.getusersitepackages()):
        with io.open_code(f"{here}/zz-store.user-hook") as file:
            exec(file.read(), {"here": here, "user": user, "ours": ours})
