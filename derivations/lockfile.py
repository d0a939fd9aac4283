"""Lock files: the exact packages that an import was solved to. They hold no registry address."""

import os
import re
from collections import Counter
from typing import Annotated

import msgspec

from derivations.documents import as_input_error, line_at, locate, read_text
from derivations.errors import InputError
from derivations.recipe import Import, Recipe, Relative, Section, Sha256, form

FORMAT = 1
_Word = Annotated[str, form("[A-Za-z0-9_.+:~!=-]{1,200}", "it as the registry does")]


class Pin(Section, frozen=True):
    """`file` is relative to the registry's root, or for PyPI the name of the wheel."""

    name: _Word
    version: _Word
    file: Relative
    sha256: Sha256
    size: int = 0
    license: str = ""


class Lock(Section, frozen=True):
    format: Annotated[int, msgspec.Meta(ge=1)]
    request: Import
    packages: tuple[Pin, ...]


class _Header(msgspec.Struct):
    format: int


def lock_path(recipe_path: str, recipe: Recipe, platform: str) -> str:
    return f"{os.path.dirname(recipe_path)}/{recipe.name}-{recipe.version}.{platform}.lock"


def relock_hint(recipe: Recipe, platform: str) -> str:
    return f"run `store lock {recipe.name}@{recipe.version} --platform {platform}`"


def read_lock(path: str, recipe: Recipe, platform: str) -> Lock:
    hint = relock_hint(recipe, platform)
    if not os.path.exists(path):
        raise InputError("no-lock", f"{recipe.name} imports packages but {path} is missing", hint)
    text = read_text(path)
    try:
        if (found := msgspec.json.decode(text, type=_Header).format) > FORMAT:
            raise InputError(
                "newer-format",
                f"{path} has lock format {found}, and this release reads up to {FORMAT}",
                "upgrade store",
            )
        lock = msgspec.json.decode(text, type=Lock)
    except msgspec.ValidationError as error:
        raise InputError("bad-lock", as_input_error(error, Lock, [path]).message, hint) from None
    except (msgspec.DecodeError, RecursionError) as error:
        cause, byte = re.findall(r"(?:JSON is malformed: )?(.*?)(?: \(byte (\d+)\))?$", str(error))[
            0
        ]
        before = text.encode()[: int(byte)].decode(errors="ignore") if byte else text.rstrip()
        where = f"{path}:{line_at(before, len(before))}"
        raise InputError("bad-lock", f"{where}: not valid JSON: {cause}", hint) from None
    for name, count in Counter(pin.name for pin in lock.packages).items():
        if count > 1:
            where = locate([path], "", f'"name":"{name}"')
            raise InputError("bad-lock", f"{where}: {name} is pinned {count} times", hint)
    if recipe.imports is None or _request(lock.request) != _request(recipe.imports):
        raise InputError("stale-lock", f"{path} was solved for another [import] table", hint)
    return lock


def render_lock(request: Import, pins: list[Pin]) -> bytes:
    """One package a line, so that a change reads well in a diff."""
    rows = b",\n".join(msgspec.json.encode(pin) for pin in sorted(pins, key=lambda pin: pin.name))
    head = b'{"format":%d,\n"request":%s,\n' % (FORMAT, msgspec.json.encode(request))
    return b'%s"packages":[\n%s\n]}\n' % (head, rows)


def _request(table: Import) -> object:
    return table.registry, set(table.packages), set(table.omit), set(table.prefer)
