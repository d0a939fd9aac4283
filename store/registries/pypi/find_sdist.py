"""Find and download a project's source distribution, for a recipe that has no checksum yet."""

import contextlib

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from derivations.errors import InputError
from derivations.plan.hashed_inputs import archive_stem
from derivations.recipes.platforms import Platform
from store.context import Context
from store.fetch.downloads import downloads_for
from store.registries.interface import SourceFile
from store.registries.pypi.simple_index import admits_python, project_files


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
