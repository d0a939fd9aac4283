"""Questions about a store path whose answer depends on the release that wrote it.

Each function takes a path of any release, so its caller need not know that there were others.
"Version 1" means a path of build rules 1. The manifest's own old forms are read in manifest.py.
"""

import os
from collections.abc import Container

from store.base.disk import read_bytes
from store.errors import StoreError
from store.objects.generated import PATH_RECORD, TreeRecord, read_tree_record
from store.objects.launch.first_line import PIP_WRAPPER, script_trampoline
from store.objects.manifest import damaged
from store.objects.path import StorePath


class DependencyRecordsError(StoreError):
    """A path's record follows from the records of a dependency, and those cannot be read."""


def read_path_record(path: StorePath) -> TreeRecord:
    """Return the record of the files that were generated for `path`.

    Raises StoreError if it is missing or damaged. Version 1 wrote none, so there it is worked out.
    """
    try:
        return read_tree_record(path.location, PATH_RECORD)
    except (FileNotFoundError, IsADirectoryError):
        if not _is_version_1(path):
            raise damaged(path.location, f"{PATH_RECORD} is missing") from None
    from store.objects.old_formats.version1_files import generated_tree

    try:
        return TreeRecord(generated_tree(path), (), (), {}, writer="", project="")
    except StoreError as error:
        raise DependencyRecordsError(error.reason, error.message, error.hint) from None


def has_profile(path: StorePath) -> bool:
    """Whether each published copy of `path` has scripts that the init script of a user can read.

    If it has none, each path above it links to it, and sets its variables for it.
    """
    return not _is_version_1(path)


def replacement_scripts(path: StorePath, view: Container[str]) -> dict[str, bytes]:
    """Return new content for the scripts of `path` that cannot start in a view with these names.

    Version 1 kept the conda scripts that pip had wrapped in sh, such as `torchrun`. They name a
    `bin/python` in their own package, where there is none.
    """
    if not _is_version_1(path):
        return {}
    scripts = {}
    for name, entry in path.tree.items():
        is_script = entry.kind == "exec" and len(entry.sites) == 1 and not entry.binary
        if not (is_script and name.startswith("bin/")):
            continue
        if found := PIP_WRAPPER.match(text := read_bytes(f"{path.location}/{name}")):
            prefix, python = map(os.fsdecode, found.groups())
            if prefix == path.site_values.get(path.name) and python in view:
                scripts[name] = script_trampoline(name, python) + text[found.end() :]
    return scripts


def _is_version_1(path: StorePath) -> bool:
    return path.platform.rules == 1
