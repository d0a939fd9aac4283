"""Run as a store path's Python starts: the packages of its dependencies are found."""

import os
import site
import sys


def main(here: str, names: list[str]) -> None:
    """`names` are further site directories, relative to the site directory `here`."""
    directories = (os.path.realpath(f"{here}/{name}") for name in names)
    new = [directory for directory in directories if directory not in sys.path]
    # As in one prefix, each .pth file can import every package.
    sys.path += new
    known = set(sys.path)
    for directory in new:
        site.addsitedir(directory, known)
