"""Give the pin of a git checkout the version that its build would take from the tags."""

import os
import re
import subprocess

from msgspec.structs import replace

from store.author.other_tools.requested_packages import AskedPin, PackageList
from store.errors import StoreError
from store.fetch.git_command import git_without_settings
from store.fetch.git_tags import version_in_tag
from store.registries.pypi.sdist_metadata import Sdist
from store.registries.solver_types import UnsolvableError


def with_tagged_version(found: PackageList, pin: AskedPin) -> AskedPin:
    """Return `pin`, with the version of its checkout's last tag if its files state none.

    Locking would take it for 0, and give ancient releases of the packages that require it.
    """
    spec = pin.spec
    if spec.version not in ("", "*") or not (spec.path and os.path.exists(f"{spec.path}/.git")):
        return pin
    try:
        stated = Sdist(spec.path, spec.subdirectory).stated()
        tag = git_without_settings(spec.path, "describe", "--tags", "--abbrev=0").strip()
    except (subprocess.CalledProcessError, StoreError, UnsolvableError):
        return pin
    # Such as setuptools-scm and hatch-vcs, which a build tells the pin's version.
    reads_tags = any(re.match(r"[\w-]+[-_](scm|vcs)\b", text) for text in stated.build_requires)
    release = re.fullmatch(r"\d+(\.\d+)+((a|b|rc|\.post|\.dev)\d+)?", version_in_tag(tag))
    if stated.version or not (reads_tags and release):
        return pin
    found.notes.append(f"the pin {pin.name} has the version {release[0]}, from the git tag {tag}")
    return pin._replace(spec=replace(spec, version=f"=={release[0]}"))
