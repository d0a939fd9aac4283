"""Read and write lock files: the exact conda, Debian or PyPI packages that a recipe imports.

They hold no registry address.
"""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated

import msgspec

from derivations.errors import InputError
from derivations.recipes.pin_requests_for_platform import NO_CHOICES, PinChoices
from derivations.recipes.project_pin_tables import ALL_PINS, GROUP, PIN_REGISTRY
from derivations.recipes.read_toml_files import (
    NO_DRAFTS,
    Drafts,
    as_input_error,
    line_at,
    locate,
    read_text,
)
from derivations.recipes.recipe import (
    Import,
    Name,
    Recipe,
    Registry,
    Relative,
    Section,
    Sha256,
    form,
)

FORMAT = 2
_JSON_ERROR = re.compile(r"(?:JSON is malformed: )?(.*?)(?: \(byte (\d+)\))?$")
_Word = Annotated[str, form("[A-Za-z0-9_.+:~!=-]{1,200}", "it as the registry does")]


class Pin(Section, frozen=True):
    """One locked package. Its registry finds the download from `name` and `file`.

    If the file is a source, `build` has the packages that it is built with. A project's pin from
    git has its commit as `file`, and one from a directory has ".". The `sha256` of those two is
    only that of this text.
    """

    name: _Word
    version: _Word
    file: Relative
    sha256: Sha256
    size: int = 0
    license: str = ""
    build: "tuple[Pin, ...]" = ()
    # Its build requirements that call for programs, as its system's `tools` table lists them.
    programs: tuple[_Word, ...] = ()
    # The part of its registry that it came from, if the solver chose another than the first.
    suite: str = ""
    # The name and version of the source package that it was built from, if its registry has those.
    source: tuple[_Word, _Word] | None = None
    # The name of its index or channel in the settings, unless that is the registry's usual one.
    index: Name = ""
    # The rest is only for a project's pins. These are the packages that it requires.
    needs: tuple[_Word, ...] = ()
    # The shared libraries that it loads from other packages than Python, and those that it has.
    loads: tuple[str, ...] = ()
    offers: tuple[str, ...] = ()
    # Its machine code seeks libraries in a directory of site-packages that is not its own.
    reaches_out: bool = False
    # The project's other pins that it is built with, besides the wheels in `build`.
    built_with: tuple[_Word, ...] = ()
    # Where a wheel lies that is in no index. Planning takes it from the project; no file holds it.
    address: str = ""
    # Only for a project's `[replace]`: the versions that it takes the place of.
    replaces: tuple[_Word, ...] = ()


class Used(Section, frozen=True):
    """A lock file's entry for a needed package that the recipe's dependencies already install."""

    name: _Word
    version: _Word
    # The versions that would do as well, if the registry can tell.
    needs: str = ""
    # The package of another registry that holds it, and whose version `version` is.
    through: tuple[Registry, _Word] | None = None


class Lock(Section, frozen=True):
    format: Annotated[int, msgspec.Meta(ge=1)]
    request: Import
    packages: tuple[Pin, ...]
    held: tuple[Used, ...] = ()
    # These two are only for a project's pins. `local` are the packages that only its groups need.
    choices: PinChoices = NO_CHOICES
    local: tuple[_Word, ...] = ()
    # The Python that it was solved for, if that is not its platform's own.
    python: str = ""
    # For each Python package with variants whose libraries its wheels load: the builds of that
    # package, as `NAME VERSION`, with which those wheels were compared.
    compared_with: dict[str, tuple[str, ...]] = {}


class FormatHeader(msgspec.Struct):
    """Only the format number of a file. It is read first, as a newer format may not decode."""

    format: int


def lock_path(directory: str, recipe: Recipe, platform: str) -> str:
    return f"{directory}/{recipe.name}-{recipe.version}.{platform}.lock"


def relock_hint(recipe: Recipe, platform: str) -> str:
    name = ALL_PINS if recipe.group == GROUP else f"{recipe.name}@{recipe.version}"
    return f"run `store lock {name} --platform {platform}`"


def read_lock(
    path: str,
    recipe: Recipe,
    platform: str,
    drafts: Drafts = NO_DRAFTS,
    choices: PinChoices = NO_CHOICES,
) -> Lock:
    """Read a recipe's lock file. Raises InputError if it is missing, damaged or out of date."""
    lock = read_any_lock(path, recipe, platform, drafts)
    hint = relock_hint(recipe, platform)
    if recipe.imports is None or not answers(lock, recipe.imports):
        table = PIN_REGISTRY if recipe.group == GROUP else "import"
        raise InputError("stale-lock", f"{path} was solved for another [{table}] table", hint)
    if lock.choices != choices:
        names = choices.packages.keys() | lock.choices.packages.keys()
        changed = ", ".join(sorted(n for n in names if choices.of(n) != lock.choices.of(n)))
        what = f"the keys or the source of {changed}" if changed else "the groups or no-binary"
        raise InputError("stale-lock", f"{path} was solved before {what} changed", hint)
    return lock


def read_any_lock(path: str, recipe: Recipe, platform: str, drafts: Drafts = NO_DRAFTS) -> Lock:
    """Read a lock file as `read_lock` does, but accept one for another [import] table."""
    hint = relock_hint(recipe, platform)
    if not (path in drafts or os.path.exists(path)):
        raise InputError("no-lock", f"{recipe.name} imports packages but {path} is missing", hint)
    text = read_text(path, drafts)
    try:
        if (found := msgspec.json.decode(text, type=FormatHeader).format) > FORMAT:
            raise InputError(
                "newer-format",
                f"{path} has lock format {found}, and this release reads up to {FORMAT}",
                "upgrade store",
            )
        lock = msgspec.json.decode(text, type=Lock)
    except msgspec.ValidationError as error:
        raise InputError("bad-lock", as_input_error(error, Lock, [path]).message, hint) from None
    except (msgspec.DecodeError, RecursionError) as error:
        cause, byte = _JSON_ERROR.findall(str(error))[0]
        before = text.encode()[: int(byte)].decode(errors="ignore") if byte else text.rstrip()
        where = f"{path}:{line_at(before, len(before))}"
        raise InputError("bad-lock", f"{where}: not valid JSON: {cause}", hint) from None
    for name, count in Counter(pin.name for pin in lock.packages).items():
        if count > 1:
            where = locate([path], "", f'"name":"{name}"')
            raise InputError("bad-lock", f"{where}: {name} is pinned {count} times", hint)
    return lock


def answers(lock: Lock, table: Import) -> bool:
    """Return whether `lock` is up to date for a recipe's `[import]` table.

    Names newly added to `omit` do not matter if the lock file has no such package.
    """
    added = set(table.omit) - set(lock.request.omit)
    pinned = {_loosely(pin.name) for pin in lock.packages}
    omit = tuple(name for name in table.omit if name not in added or _loosely(name) in pinned)
    return _comparable(lock.request) == _comparable(msgspec.structs.replace(table, omit=omit))


def render_lock(
    request: Import,
    pins: Sequence[Pin],
    held: Sequence[Used] = (),
    choices: PinChoices = NO_CHOICES,
    local: Sequence[str] = (),
    python: str = "",
    compared_with: Mapping[str, Sequence[str]] = {},
) -> bytes:
    """Return a lock file's text. It has one package a line, so that a diff reads well."""

    def rows(items: Sequence[Pin] | Sequence[Used]) -> bytes:
        ordered = sorted(items, key=lambda item: item.name)
        return b"[\n%s\n]" % b",\n".join(map(msgspec.json.encode, ordered))

    parts = [b'{"format":%d' % FORMAT, b'"request":%s' % msgspec.json.encode(request)]
    if python:
        parts.append(b'"python":%s' % msgspec.json.encode(python))
    if choices != NO_CHOICES:
        parts.append(b'"choices":%s' % msgspec.json.encode(choices))
    parts.append(b'"packages":%s' % rows(pins))
    if held:
        parts.append(b'"held":%s' % rows(held))
    if compared_with:
        parts.append(b'"compared-with":%s' % msgspec.json.encode(compared_with, order="sorted"))
    if local:
        parts.append(b'"local":%s' % msgspec.json.encode(local))
    return b",\n".join(parts) + b"}\n"


def _comparable(table: Import) -> object:
    values = msgspec.structs.astuple(table)
    return [set(value) if isinstance(value, tuple) else value for value in values], table.channels


def _loosely(name: str) -> str:
    return re.sub(r"[-_.]", "", name).lower()
