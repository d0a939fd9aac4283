"""Find a PyPI project's newest release, to compare it with a pin or to take its source."""

import contextlib

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from derivations.errors import InputError
from derivations.plan.hashed_inputs import archive_stem
from derivations.recipes.lockfile import Pin
from derivations.recipes.platforms import Platform
from store.context import Context
from store.errors import StoreError
from store.fetch.downloads import downloads_for
from store.registries.interface import SourceFile
from store.registries.pypi.simple_index import admits_python, project_files


def newer_release(context: Context, platform: Platform, pin: Pin) -> str:
    """Return the newest final release for the platform's Python, or "" unless it is after `pin`.

    The pin's file and digest are not read. Raises StoreError if no index has the project.
    """
    if not (files := list(project_files(context, pin.name, named=pin.index))):
        raise StoreError("unknown-package", f"no index has a project named {pin.name}", "check it")
    versions = {Version(pin.version): ""}
    for file in files:
        text = file.name.split("-")[1] if file.is_wheel else _version_in(file.name)
        with contextlib.suppress(InvalidVersion):
            is_usable = not file.is_yanked and admits_python(file.requires_python, platform)
            if is_usable and not (version := Version(text)).is_prerelease:
                versions.setdefault(version, text)
    return versions[max(versions)]


def fetch_sdist(
    context: Context, project: str, wanted: SpecifierSet, platform: Platform
) -> SourceFile:
    """Download the newest source distribution that fits `wanted`. Raises InputError."""
    files = list(project_files(context, project))
    is_pinned = any(part.operator == "==" and "*" not in part.version for part in wanted)
    fitting = {}
    for file in files:
        if is_pinned or (not file.is_yanked and admits_python(file.requires_python, platform)):
            with contextlib.suppress(InvalidVersion):
                fitting[Version(_version_in(file.name))] = file
    if not (versions := list(wanted.filter(fitting))):
        if not files:
            hint = "check the name; write a directory as ./NAME"
            raise InputError("unknown-package", f"PyPI has no project named {project}", hint)
        newest = ", ".join(map(str, sorted(fitting)[-5:]))
        raise InputError(
            "unknown-version",
            f"PyPI has no source distribution of {project}{wanted}",
            f"the newest are {newest}" if newest else "take its wheel with an [import] table",
        )
    file, downloads = fitting[max(versions)], downloads_for(context)
    sha256 = file.sha256 or downloads.get_new([file.address], file.name)
    downloads.get(sha256, [file.address], file.name, "try again later")
    return SourceFile(f"{project.lower()}/{file.name}", sha256, project, _version_in(file.name))


def _version_in(file_name: str) -> str:
    return archive_stem(file_name).rpartition("-")[2]
