"""Fetch the source that `store new` is given: an archive, a git address, a directory or a name."""

import os
import re
from typing import Any
from urllib.parse import unquote

import msgspec

from derivations.accepted_catalogue import PROJECT_LOCK_FILE
from derivations.errors import InputError
from derivations.plan.hashed_inputs import archive_stem
from derivations.recipes.platforms import Platform
from derivations.recipes.project import PROJECT_FILE
from derivations.recipes.recipe import SOURCE_REGISTRIES
from derivations.url_parsing import parse_address, public_page
from store.context import Context
from store.fetch.downloads import downloads_for
from store.fetch.git import fetch_commit
from store.fetch.git_tags import find_commit
from store.fetch.unpack_source import unpack_source
from store.registries.interface import registry_named


class Obtained(msgspec.Struct, frozen=True):
    """A fetched source: its table for the recipe, its files, and a guessed name and version."""

    source: dict[str, Any]
    directory: str
    name: str
    version: str


def obtain(
    context: Context, text: str, version: str, platform: Platform, recipes: str, scratch: str
) -> Obtained:
    """Fetch the source that the user gave `store new` as `text`, and unpack it into `scratch`.

    Local paths are made relative to the directory `recipes`.
    """

    def unpacked(file: str, label: str, is_commit: bool = False) -> str:
        return unpack_source(file, f"{scratch}/source", label, is_commit)

    def archive(source: dict[str, Any], file: str, place: str) -> Obtained:
        directory = unpacked(file, label := unquote(place.rpartition("/")[2]))
        name, number = _name_and_version(archive_stem(label))
        if not name:
            # As in PROJECT/archive/v1.2.tar.gz, whose top directory is PROJECT-1.2.
            name = _name_and_version(os.path.basename(directory))[0]
        return Obtained(source, directory, name, number)

    downloads = downloads_for(context)
    if os.path.isdir(text):
        directory = os.path.abspath(text)
        source = {"path": os.path.relpath(directory, recipes), "exclude": _own(directory, recipes)}
        return Obtained(source, directory, *_name_and_version(os.path.basename(directory)))
    if os.path.isfile(text) and archive_stem(text):
        return archive({"path": os.path.relpath(text, recipes)}, text, text)
    if re.search(":|@.*/", text):
        address = parse_address(text.removeprefix("git+"), "SOURCE", scp=True)
        if archive_stem(str(address)) and not text.startswith("git+"):
            sha256 = downloads.get_new([address], str(address).rpartition("/")[2])
            source = {"url": public_page(text), "sha256": sha256}
            return archive(source, f"{downloads.directory}/{sha256}", str(address))
        commit, version = find_commit(context, address, version)
        directory = unpacked(fetch_commit(context, [address], commit), commit, True)
        is_web = address.scheme in ("http", "https")
        # ssh needs its user, which is no secret.
        user = "" if is_web else address.login.reveal().partition(":")[0]
        shown = str(address) if is_web else address.reveal(login=True)
        shown = shown.replace(f"{address.login.reveal()}@", f"{user}@", 1) if user else shown
        name = str(address).rstrip("/").removesuffix(".git").rstrip("/").rpartition("/")[2]
        return Obtained({"git": shown, "commit": commit}, directory, name, version)
    for registry in SOURCE_REGISTRIES:
        if found := registry_named(registry).find_source(context, text, version, platform):
            source = {registry: found.text, "sha256": found.sha256}
            got = archive(source, f"{downloads.directory}/{found.sha256}", found.text)
            return Obtained(
                source, got.directory, found.name or got.name, found.version or got.version
            )
    raise InputError(
        "missing-source",
        f"{text} is no directory, archive, address or PyPI name",
        "check the path; write a PyPI release as NAME or NAME==VERSION",
    )


def _name_and_version(stem: str) -> tuple[str, str]:
    stem = re.sub(r"(\+\w+[.\d]*)?\.orig$|[-_.](src|source|Source)$", "", stem)
    found = re.fullmatch(r"(?:(.*?)[-_])??[vV]?(\d+(?:[._]\d+)+[\w.+~-]*|\d+[a-z]?)", stem)
    return (found[1] or "", found[2].replace("_", ".")) if found else (stem, "")


def _own(directory: str, recipes: str) -> list[str]:
    """Return patterns that keep the project's own files and bytecode out of a source."""
    project = os.path.dirname(recipes)
    ours = (recipes, *(f"{project}/{name}" for name in (PROJECT_FILE, PROJECT_LOCK_FILE, "locks")))
    inside = [f"/{os.path.relpath(p, directory)}" for p in ours if p.startswith(f"{directory}/")]
    return [*inside, "__pycache__"]
