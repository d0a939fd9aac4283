"""Find out whether a PyPI project has a newer release than a given one."""

import contextlib

from packaging.version import InvalidVersion, Version

from derivations.plan.hashed_inputs import archive_stem
from derivations.recipes.lockfile import Pin
from derivations.recipes.platforms import Platform
from store.context import Context
from store.errors import StoreError
from store.registries.pypi.simple_index import admits_python, project_files


def newer_release(context: Context, platform: Platform, pin: Pin) -> str:
    """Return the newest final release for the platform's Python, or "" unless it is after `pin`.

    The pin's file and digest are not read. Raises StoreError if no index has the project.
    """
    if not (files := list(project_files(context, pin.name, named=pin.index))):
        raise StoreError("unknown-package", f"no index has a project named {pin.name}", "check it")
    versions = {Version(pin.version): ""}
    for file in files:
        text = file.name.split("-")[1] if file.is_wheel else archive_stem(file.name).split("-")[-1]
        with contextlib.suppress(InvalidVersion):
            is_usable = not file.is_yanked and admits_python(file.requires_python, platform)
            if is_usable and not (version := Version(text)).is_prerelease:
                versions.setdefault(version, text)
    return versions[max(versions)]
