"""Questions about a store path whose answer depends on the release that wrote it.

Each function takes a path of any release, so its caller need not know that there were others.
"Version 1" means a path of build rules 1. The manifest's own old forms are read in manifest.py.
"""

import os
from collections.abc import Container

from store.base.disk import read_bytes
from store.errors import StoreError
from store.objects.generated_trees import PATH_RECORD, TreeRecord, read_tree_record
from store.objects.launch.shebang_line import PIP_WRAPPER, script_trampoline
from store.objects.manifest import damaged
from store.objects.store_path import StorePath


class DependencyRecordsError(StoreError):
    """Raised if an old store path cannot be checked, as a dependency's metadata is unreadable."""


def read_path_record(path: StorePath) -> TreeRecord:
    """Return the listing of the files, such as launchers, that the store generated for `path`.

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
    """Whether published copies of `path` have shell scripts that set only its own variables.

    Those of the first release have none, so each dependant sets their variables for them.
    """
    return not _is_version_1(path)


def replacement_scripts(path: StorePath, view: Container[str]) -> dict[str, bytes]:
    """Return working versions of an old `path`'s scripts, for the merged prefix with files `view`.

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
