"""Fail if the packages in the given directory need one that their recipe does not require."""

import os
import sys
from collections.abc import Iterator
from importlib import metadata

from packaging.requirements import Requirement

# The build tools are here for this check only.
SEARCHED = [path for path in sys.path if os.path.basename(path) != "python-build-tools"]


def problems(directory: str) -> Iterator[str]:
    for package in metadata.distributions(path=[directory]):
        for wanted in map(Requirement, package.requires or ()):
            if wanted.marker and not wanted.marker.evaluate({"extra": ""}):
                continue
            found = metadata.distributions(name=wanted.name, path=[directory, *SEARCHED])
            if (held := next(iter(found), None)) is None:
                yield f"{package.name} needs {wanted} at run time: add its recipe to requires"
            elif not wanted.specifier.contains(held.version, prereleases=True):
                yield f"{package.name} needs {wanted} at run time, but gets {held.version}"


if __name__ == "__main__":
    sys.exit("\n".join(f"error: {problem}" for problem in problems(sys.argv[1])) or None)
