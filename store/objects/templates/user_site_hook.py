"""Run as Python starts, if the user has packages of their own: this tree's come before those."""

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


def main(here: str) -> None:
    """`here` is the first site directory of this tree."""
    if any(type(finder).__name__ == "ShadowWarning" for finder in sys.meta_path):
        return
    users = [user := site.getusersitepackages()]
    if user in sys.path:
        # What follows it, up to our first directory, came from the user's .pth files.
        start, system = sys.path.index(user), {here, *site.getsitepackages()}
        end = next((n for n in range(start, len(sys.path)) if sys.path[n] in system), start)
        users = sys.path[start:end]
        sys.path[start:] = sys.path[end:] + users
    ours = [directory for directory in sys.path[sys.path.index(here) :] if directory not in users]
    sys.meta_path.insert(0, ShadowWarning(users, ours))
