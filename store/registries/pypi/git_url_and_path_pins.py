"""Read the pins that come from no index, but from a git commit, an address or a path."""

import contextlib
import hashlib
import os
import re
import zipfile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from derivations.plan.hashed_inputs import archive_stem
from derivations.recipes.lockfile import Pin
from derivations.recipes.pin_requests_for_platform import pin_keys
from derivations.recipes.project_pin_tables import PinSpec
from derivations.recipes.python_names_and_markers import applies, project_name
from derivations.url_parsing import parse_address, split_address
from store.context import Context
from store.fetch.downloads import downloads_for
from store.fetch.git import fetch_commit
from store.fetch.git_tags import commit_of, version_in_tag
from store.registries.pypi.requirements import parse_requirement
from store.registries.pypi.sdist_metadata import Sdist, Stated, stated_in, wheel_metadata
from store.registries.solver_types import Problem, UnsolvableError


class OwnSource(NamedTuple):
    """What a lock file's entry holds of such a pin, and what the pin says of itself."""

    file: str
    sha256: str
    stated: Stated


def read_own_sources(context: Context, problem: Problem) -> dict[str, OwnSource]:
    """Return by name the project's pins that have a source of their own, each with a version."""
    if not any(choice.source for choice in problem.choices.packages.values()):
        return {}
    found = {}
    for name, spec in pin_keys(context.catalogue.project, problem.platform).items():
        if spec.own_source:
            file, sha256, stated = _fetch(context, name, spec, problem.preferred.get(name))
            if project_name(stated.name or name) != name:
                hint = f"call the pin {stated.name}, or correct its source"
                raise UnsolvableError(f"the source of {name} is that of {stated.name}", hint=hint)
            version = stated.version or _unstated_version(context, problem, name, spec)
            found[name] = OwnSource(file, sha256, stated._replace(name=name, version=version))
    return found


def _fetch(context: Context, name: str, spec: PinSpec, earlier: Pin | None) -> OwnSource:
    """Fetch and read the pin `name`. It stays at the commit or file `earlier`, if that is given."""
    if spec.git:
        address = parse_address(spec.git, name, paths=True, scp=True)
        file = commit_of(context, address, earlier.file if earlier else spec.rev)
        sha256, place = _sha256(file), fetch_commit(context, [address], file)
    elif os.path.isdir(spec.path):
        file, sha256, place = ".", _sha256("."), spec.path
    else:
        downloads = downloads_for(context)
        address = split_address(spec.url or Path(spec.path).as_uri())
        file = unquote(address.path.reveal().rpartition("/")[2])
        if "/" in file or not (spec.is_wheel or archive_stem(file)):
            hint = "give a file whose name ends in .whl, .tar.gz, .zip or the like"
            raise UnsolvableError(f"the file {file!r} of {name} is no archive", hint=hint)
        known = spec.sha256 or (earlier.sha256 if earlier else "")
        sha256 = known.lower() or downloads.get_new([address], file)
        place = downloads.get(sha256, [address], file, f"correct the address of {name}")
    return OwnSource(file, sha256, _read(name, spec, place))


def _read(name: str, spec: PinSpec, place: str) -> Stated:
    if spec.is_wheel:
        with contextlib.suppress(zipfile.BadZipFile):
            if text := wheel_metadata(place):
                return stated_in(text)
        raise UnsolvableError(f"the file of {name} is not a wheel", hint="check its address")
    if not (source := Sdist(place, spec.subdirectory)).is_project:
        hint = "if the project lies in a directory of that source, name it under subdirectory"
        raise UnsolvableError(f"the source of {name} has no pyproject.toml or setup.py", hint=hint)
    return source.stated()


def _unstated_version(context: Context, problem: Problem, name: str, spec: PinSpec) -> str:
    """Return the version of a pin whose build would compute it, as from the history in git."""
    for wanted in map(parse_requirement, problem.request.packages):
        exact = re.fullmatch(r"==([^*,=]+)", str(wanted.specifier))
        if exact and project_name(wanted.name) == name and applies(wanted, problem.platform):
            return exact[1]
    # A hash or a branch may hold digits too.
    if re.fullmatch(r"\d+(\.\d+)+((a|b|rc|\.post)\d+)?", tagged := version_in_tag(spec.rev)):
        return tagged
    said, hint = f"the files of {name} state no version", 'give its pin version = "==VERSION"'
    if not os.path.isdir(spec.path):
        raise UnsolvableError(said, hint=hint)
    context.reporter.warn(f"{said}, so it is taken for 0; {hint}")
    return "0"


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
