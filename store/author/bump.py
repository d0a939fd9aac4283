"""Update a recipe to another version, with the checksums of its new sources."""

import copy
import os
import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import tomlkit

from derivations.catalogue import is_built_in
from derivations.errors import Error, InputError
from derivations.recipe_file import RecipeFile
from derivations.recipes.read_toml_files import read_toml
from derivations.recipes.recipe import SOURCE_REGISTRIES, Recipe, Version
from derivations.url_parsing import parse_address, redacted
from store.author.edit_toml_files import edited, set_text
from store.author.init import Written
from store.author.outdated import newer_version
from store.base.name_checks import require_form
from store.base.safe_user_file_edits import change_files
from store.context import Context
from store.fetch.downloads import downloads_for
from store.fetch.git_tags import find_commit
from store.registries.interface import SourceFile, registry_named

_ADDRESSES = ("url", *SOURCE_REGISTRIES, "path")


def bump(context: Context, name: str, version: str = "", *, add: bool = False) -> Written:
    """Download the sources of `version`, and write it and their checksums into the recipe.

    The default is the newest release. A recipe that has a table for each version gets one more.
    With `add`, the recipe gets the version beside its default, which stays, as `[replace]` needs.
    After an error the file is as it was.
    """
    if not version:
        recipe = _movable(context.catalogue.recipe(name), name, "")
        platform = context.catalogue.platform(recipe.platform)
        if not (version := newer_version(context, recipe, platform)):
            context.reporter.event(name, f"{recipe.version} is its newest release")
            return Written([])
        action = f"adding {version}" if add else f"moving from {recipe.version} to {version}"
        context.reporter.event(name, action)
    require_form(version, Version, f"the version cannot be {version!r}")
    path, notes, sources = context.catalogue.recipe(name).path, list[str](), _NewSources(context)

    def edit(document: Any) -> None:
        # This runs again if the recipe is saved during a download, so it reads the recipe anew.
        del context.catalogue
        change = _add_version if add else _bump_document
        notes[:] = change(sources, context.catalogue.recipe(name), document, name, version)

    change_files({path: edited(path, edit)})
    project = context.catalogue.project
    if not add and (held := project.set.get(name, {}).get("version", version)) != version:
        notes.append(f"[set] in {project.path} still asks for {name} {held}")
    del context.catalogue
    return Written([path], notes)


class _NewSources:
    """Finds the commits and checksums of a new version, and asks for each only once."""

    def __init__(self, context: Context) -> None:
        self.commit = cache(partial(find_commit, context))
        self.in_registry = cache(partial(_from_registry, context))
        self.download = cache(downloads_for(context).get_new)


def _bump_document(
    found: _NewSources, file: RecipeFile, document: Any, name: str, version: str
) -> list[str]:
    """Edit the recipe's `document`, and return notes on what the user must still do."""
    recipe = _movable(file, name, version)
    old, notes = recipe.version, list[str]()
    set_text(document, "version", version)
    if version not in file.versions:
        table = document
        if old in (versions := document.get("versions", {})):
            versions[version] = copy.deepcopy(versions[old])
            table = versions[version]
        moved = False
        # The package's own sources come first. Another may have the same version by chance.
        for source in sorted(_sources(table), key=lambda s: not _is_versioned(s, name)):
            move = partial(_move, found, file, source, old, version, notes)
            if moved and "{version}" not in str(source):
                notes += _move_further(move, source, old)
            else:
                moved |= move()
        # A directory is whatever version its owner says.
        if not moved and not all(os.path.isdir(s.path) for s in recipe.source):
            raise InputError(
                "bad-source",
                f"{file.path}: no source of {name} {old} in this file names its version",
                "write {version} into the address of one",
            )
    if recipe.patches:
        notes.append(f"the patches of {name} are unchanged, and may no longer apply")
    return notes


def _add_version(
    found: _NewSources, file: RecipeFile, document: Any, name: str, version: str
) -> list[str]:
    """Give the recipe's `document` a table for `version`, and leave the other versions' ids."""
    old = _movable(file, name, version).version
    if version in file.versions:
        raise InputError("usage", f"{file.path} has {version} already", "give another version")
    if any("source" in case for case in document.get("case", ())):
        problem = f"{file.path} has a source in a [[case]] that all versions would share"
        raise InputError("usage", problem, f'move that case into [versions."{old}"]')
    versions = document.setdefault("versions", tomlkit.table(is_super_table=True))
    versions.setdefault(old, tomlkit.table(is_super_table=True))
    # A version's sources are added to those at the top, so the top can keep none.
    if shared := document.pop("source", None):
        for table in versions.values():
            own = table.pop("source", ())
            table["source"] = copy.deepcopy(shared)
            table["source"].extend(source.unwrap() for source in own)
    notes = _bump_document(found, file, document, name, version)
    set_text(document, "version", old)
    return notes


def _is_versioned(source: Any, name: str) -> bool:
    return "{version}" in str(source) or name in _place_of(source).rpartition("/")[2]


def _place_of(source: Any) -> str:
    return redacted(next((source[key] for key in ("git", *_ADDRESSES) if key in source), ""))


def _move_further(move: Callable[[], bool], source: Any, old: str) -> list[str]:
    """Move a source that may name the version `old` by chance, and return a note on it."""
    before = _place_of(source)
    try:
        if not move():
            return []
    except Error as error:
        if error.reason == "cancelled":
            raise
        return [f"the source {before} stays as it is, though it names {old} too: {error.message}"]
    return [f"the source {before} named {old} too, and is now {_place_of(source)}; check that"]


def _movable(file: RecipeFile, name: str, version: str) -> Recipe:
    """Return the recipe's default version.

    Raises InputError if it cannot be bumped to `version`.
    """
    if is_built_in(file.path):
        hint = f"copy {file.path} into your recipe directory first"
        raise InputError("built-in", f"{name} is a recipe of the installed tool", hint)
    if not file.default:
        hint = f'add [versions."{version}"] by hand, or a version at the top'
        raise InputError("usage", f"{file.path} has no default version to move", hint)
    recipe = file.versions[file.default]
    if recipe.imports:
        hint = f"edit its [import] packages, or run `store lock {name} --update PACKAGE`"
        raise InputError("usage", f"{name} imports packages, whose versions are its pins", hint)
    if version == recipe.version:
        raise InputError("usage", f"{name} is at {version} already", "give another version")
    for template in file.paths[1:]:
        for source in _sources(read_toml(template)):
            if "sha256" in source and "{version}" in str(source):
                problem = f"{template} holds a checksum of {name}, and other recipes may share it"
                raise InputError("usage", problem, "move that source into the recipe")
    return recipe


def _sources(table: Any) -> Iterator[Any]:
    for holder in (table, *table.get("case", ())):
        yield from holder.get("source", ())


def _move(
    found: _NewSources, file: RecipeFile, source: Any, old: str, new: str, notes: list[str]
) -> bool:
    """Update a recipe's `source` table from version `old` to `new`. Return whether it changed."""
    if "git" in source:
        if source.get("into"):
            notes.append(f"the commit of the source in {source['into']} is unchanged")
            return False
        address = parse_address(source["git"], f"git in {file.path}", paths=True, scp=True)
        set_text(source, "commit", found.commit(address, new)[0])
        return True
    key = next(filter(source.__contains__, _ADDRESSES), "")
    text = _renumbered(before := str(source.get(key, "")), old, new)
    place = text.replace("{version}", new)
    if place == before.replace("{version}", old):
        return False
    mirrors = [_renumbered(mirror, old, new) for mirror in source.get("mirrors", [])]
    if key == "path":
        if not os.path.exists(path := os.path.join(os.path.dirname(file.path), place)):
            raise InputError("missing-source", f"{path} does not exist", "put the new source there")
        if "content" in source:
            notes.append(f"update the content digest of {place}; `store path` gives the new one")
    elif "index" in source:
        problem = f"{file.path}: {place} comes from a named index, which bump cannot read"
        raise InputError("usage", problem, "write the new version and its sha256 into the recipe")
    elif key in SOURCE_REGISTRIES:
        fetched = found.in_registry(key, place, new)
        if fetched.text != place:
            directory, slash, name = fetched.text.rpartition("/")
            text = directory + slash + name.replace(new, "{version}")
        set_text(source, "sha256", fetched.sha256)
    else:
        texts = (url.replace("{version}", new) for url in (place, *mirrors))
        urls = tuple(parse_address(url, f"a source in {file.path}") for url in texts)
        label = place.partition("?")[0].rpartition("/")[2]
        set_text(source, "sha256", found.download(urls, label))
    set_text(source, key, text)
    for number, mirror in enumerate(mirrors):
        source["mirrors"][number] = mirror
    return True


def _from_registry(context: Context, registry: str, text: str, version: str) -> SourceFile:
    return registry_named(registry).fetch_new_source(context, text, version)


def _renumbered(text: str, old: str, new: str) -> str:
    """Replace the version `old` with `new` in the path of an address.

    It finds 1.2.3 also as 1_2_3 and 1-2-3, and as a directory named 1.2.
    """
    forms = {old.replace(".", mark): new.replace(".", mark) for mark in "-_."}
    pattern = rf"(?<!\d)(?<!\d\.)(?:{'|'.join(map(re.escape, forms))})(?!\.?\d)"
    if old.isdigit():
        # A bare number could be part of anything.
        pattern = rf"(?<=[-_v/]){old}(?=\.tar|\.t[gbx]z|\.zip)"
    series = [".".join(version.split(".")[:2]) for version in (old, new)]
    if old.count(".") > 1:
        forms[series[0]] = series[1]
        pattern += rf"|(?<=[/v]){re.escape(series[0])}(?=/)"
    start = re.match(r"\w+://[^/]*|", text)
    assert start
    return start[0] + re.sub(pattern, lambda found: forms[found[0]], text[start.end() :])
