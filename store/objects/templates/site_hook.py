"""Run as Python starts: this tree's packages come before the user's own, and pip is there."""

import os
import site
import sys


class ShadowWarning:
    """Says when an import passes over a package of the user's."""

    def __init__(self, users: list[str], ours: list[str]) -> None:
        self.users, self.ours = users, ours

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        from _frozen_importlib_external import PathFinder

        theirs = None if path else PathFinder.find_spec(name, self.users)
        if (
            theirs
            and theirs.origin
            and (own := PathFinder.find_spec(name, self.ours))
            and own.origin
        ):
            print(
                f"warning: {theirs.origin} is not used, as this stack has its own {name}; "
                "to replace that, use a virtual environment",
                file=sys.stderr,
            )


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
    sys.meta_path.append(BundledPip())
    ours = [os.path.realpath(f"{here}/{name}") for name in names]
    if new := [directory for directory in ours if directory not in sys.path]:
        # As in one prefix, each .pth file can import every package.
        sys.path += new
        known = set(sys.path)
        for directory in new:
            site.addsitedir(directory, known)
    user = site.getusersitepackages()
    warns = any(type(finder).__name__ == "ShadowWarning" for finder in sys.meta_path)
    if warns or sys.flags.no_user_site or not os.path.isdir(user):
        return
    users, start = [user], len(sys.path)
    if user in sys.path:
        # What follows it, up to our first directory, came from the user's .pth files.
        start, system = sys.path.index(user), {here, *site.getsitepackages()}
        end = next((n for n in range(start, len(sys.path)) if sys.path[n] in system), start)
        users = sys.path[start:end]
        sys.path[start:] = sys.path[end:] + users
    sys.meta_path.insert(
        0, ShadowWarning(users, ours + [d for d in sys.path[start:] if d not in users])
    )
