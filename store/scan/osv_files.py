"""Read security advisories in OSV's format from a directory, an archive, a file or an address."""

import os
from collections.abc import Iterator
from typing import Any

import msgspec
import yaml

from derivations.errors import InputError
from derivations.url_parsing import parse_address
from store.base.disk import read_bytes
from store.base.path_arguments import typed_path
from store.context import Context
from store.fetch.archives import unpack
from store.fetch.downloads import downloads_for

_SUFFIXES = (".json", ".yaml", ".yml")
_HINT = "get the advisories again, or remove that file"


class Event(msgspec.Struct, frozen=True):
    introduced: str = ""
    fixed: str = ""
    last_affected: str = ""
    limit: str = ""


class Range(msgspec.Struct, frozen=True):
    type: str
    events: tuple[Event, ...]
    repo: str = ""


class AffectedPackage(msgspec.Struct, frozen=True):
    ecosystem: str
    name: str


class Affected(msgspec.Struct, frozen=True):
    package: AffectedPackage | None = None
    ranges: tuple[Range, ...] = ()
    # None if the versions have not been listed. An empty list says that no release is affected.
    versions: tuple[str, ...] | None = None


class Advisory(msgspec.Struct, frozen=True):
    id: str
    modified: str
    withdrawn: str | None = None
    aliases: tuple[str, ...] | None = None
    upstream: tuple[str, ...] | None = None
    summary: str | None = None
    details: str | None = None
    affected: tuple[Affected, ...] | None = None


class _TextLoader(yaml.CSafeLoader):
    """Reads each value but null as text, so that the version 2.10 does not become 2.1."""

    yaml_implicit_resolvers = {
        start: [rule for rule in rules if rule[0].endswith(":null")]
        for start, rules in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }


def read_advisories(context: Context, place: str) -> list[Advisory]:
    """Return all advisories at `place`. Raises InputError if one is damaged, or there is none."""
    if "://" in place:
        address, downloads = parse_address(place, "--advisories"), downloads_for(context)
        label = str(address)
        path = f"{downloads.directory}/{downloads.get_new([address], label.rpartition('/')[2])}"
    else:
        path = label = typed_path(place, "--advisories")
    if not os.path.exists(path):
        raise InputError("no-advisories", f"{label} does not exist", "check --advisories")
    if os.path.isdir(path):
        found = list(_in_directory(context, path, label))
    elif label.endswith(_SUFFIXES):
        found = _in_file(path, label)
    else:
        with context.store.scratch() as scratch:
            unpack(path, f"{scratch}/advisories", label)
            found = list(_in_directory(context, f"{scratch}/advisories", label))
    if not any(advisory.affected for advisory in found):
        hint = "give .json or .yaml files in OSV's format, or an archive of them"
        raise InputError("no-advisories", f"{label} holds no advisories", hint)
    return found


def _in_directory(context: Context, top: str, label: str) -> Iterator[Advisory]:
    def stop(error: OSError) -> None:
        raise error

    for directory, below, names in os.walk(top, onerror=stop, followlinks=True):
        below[:] = sorted(name for name in below if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(_SUFFIXES) and not name.startswith("."):
                context.reporter.update("advisories", f"reading {name}")
                file = os.path.join(directory, name)
                yield from _in_file(file, f"{label.rstrip('/')}/{os.path.relpath(file, top)}")


def _in_file(path: str, label: str) -> list[Advisory]:
    """Return the advisory in a file, or those in its list. A database's other files have none."""
    try:
        text = read_bytes(path).decode("utf-8-sig")
        is_json = label.lower().endswith(".json")
        content: Any = msgspec.json.decode(text) if is_json else yaml.load(text, _TextLoader)
        if not isinstance(content, dict | list):
            raise ValueError("it holds no record")
        records = content if isinstance(content, list) else [content]
        return [
            msgspec.convert(record, Advisory)
            for record in records
            if isinstance(record, dict) and {"id", "affected"} & record.keys()
        ]
    except (ValueError, msgspec.MsgspecError, yaml.YAMLError, RecursionError) as error:
        problem = f"{label} is no advisory in OSV's format: {' '.join(str(error).split())}"
        raise InputError("bad-advisory", problem, _HINT) from None
