"""Copies of the projects in examples/, and their exports."""

import shutil

from store.settings import load_settings
from tests.support.driver import REPOSITORY, Driver
from tests.support.exports import Host


def copy_example(name, directory):
    """Without what a build in the example has left: a copy of .store-env would never end."""
    ignored = shutil.ignore_patterns(".store-env", "store.lock")
    return shutil.copytree(REPOSITORY / "examples" / name, directory / name, ignore=ignored)


def moved_export_of(project, directory):
    """An export from your own store that was moved, and a host that lacks the store."""
    settings = load_settings()
    store = Driver(settings.root, settings.cache, directory)
    store("export", "--to", directory / "first", "--link", cwd=project)
    tree = (directory / "first").rename(directory / "moved here")
    return tree, Host(directory / "host", hidden=store.root)
