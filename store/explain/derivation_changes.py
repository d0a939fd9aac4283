"""List the differences between two derivations, under the names of a recipe's keys."""

import json
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from derivations.derivation import Derivation, Input

_DEPENDENCY_KEYS = {"run": "requires", "build": "build-requires", "check": "check.requires"}
_RECIPE_KEYS = {"script": "build.script", "build-environment": "build.environment"}
_SHOWN_FILES = 20
_OWN_WAY = ("platform", "dependencies", "sources", "patches", "packages")


class FieldChange(msgspec.Struct, frozen=True):
    """The old and new value of one field. A value is None on the side that lacks the field."""

    field: str
    old: str | None
    new: str | None


def own_changes(old: Derivation, new: Derivation, sources: Sequence[str] = ()) -> list[FieldChange]:
    """List what differs between two derivations, except the platform and the dependencies' ids.

    `sources` are the names to show for the sources of `new`.
    """
    changes = [
        *_between(_fields(old), _fields(new)),
        *_between(_dependencies(old), _dependencies(new)),
        *_sources(old.sources, new.sources, sources),
        *_files("patches", old.patches, new.patches),
        *_files("check.files", old.check.files, new.check.files),
        *_packages(old, new),
    ]
    if any(change.field == "options.targets" for change in changes):
        # A variant's targets follow that option.
        return [change for change in changes if change.field != "backend.targets"]
    return changes


def file_changes(old: Mapping[str, str], new: Mapping[str, str], source: str) -> list[FieldChange]:
    """List the first few files that differ between two listings of the directory `source`."""
    changes = [
        FieldChange(f"source[{source}] {change.field}", change.old, change.new)
        for change in _between(old, new)
        if not (change.old or change.new or "").startswith("dir") or (change.old and change.new)
    ]
    if (more := len(changes) - _SHOWN_FILES) > 0:
        changes[_SHOWN_FILES:] = [
            FieldChange(f"source[{source}] other files", None, f"{more} differ")
        ]
    return changes


def platform_changes(old: Derivation, new: Derivation) -> list[FieldChange]:
    before, after = (dict(_flat("", msgspec.to_builtins(d.platform))) for d in (old, new))
    return list(_between(before, after))


def _between(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[FieldChange]:
    for field in {**new, **old}:
        if old.get(field) != new.get(field):
            yield FieldChange(field, old.get(field), new.get(field))


def _fields(derivation: Derivation) -> dict[str, str]:
    table = msgspec.to_builtins(derivation)
    table.get("check", {}).pop("files", None)
    if derivation.replaces:
        table["replaces"] = ", ".join(map(str, derivation.replaces))
    kept = {_RECIPE_KEYS.get(key, key): v for key, v in table.items() if key not in _OWN_WAY}
    return dict(_flat("", kept))


def _flat(key: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flat(f"{key}.{name}" if key else name, inner)
    else:
        yield key, value if isinstance(value, str) else json.dumps(value)


def _dependencies(derivation: Derivation) -> dict[str, str]:
    return {
        f"{_DEPENDENCY_KEYS.get(used.kind, 'base')}[{used.name}]": used.name
        for used in derivation.dependencies
        if used.kind != "original"
    }


def _described(source: Input) -> str:
    into = source.into and f"into {source.into}"
    return " ".join(filter(None, (source.kind_in_words, source.name, source.digest, into)))


def _sources(
    old: Sequence[Input], new: Sequence[Input], names: Sequence[str]
) -> Iterator[FieldChange]:
    gone = [source for source in old if source not in new]
    if not gone and set(old) == set(new) and old != new:
        yield FieldChange(
            "source order", *(", ".join(map(_described, side)) for side in (old, new))
        )
    for number, source in enumerate(new):
        if source not in old:
            name = names[number] if names else source.name or str(number + 1)
            before = next((other for other in gone if other.kind == source.kind), None)
            if before:
                gone.remove(before)
            was = _described(before) if before else None
            yield FieldChange(f"source[{name}]", was, _described(source))
    for source in gone:
        yield FieldChange(
            f"source[{source.name or old.index(source) + 1}]", _described(source), None
        )


def _files(key: str, old: Sequence[Input], new: Sequence[Input]) -> Iterator[FieldChange]:
    def by_name(files: Sequence[Input]) -> dict[str, str]:
        names = dict.fromkeys(file.name for file in files)
        return {f"{key}[{n}]": " ".join(f.digest for f in files if f.name == n) for n in names}

    yield from _between(by_name(old), by_name(new))
    shared = {file.name for file in old} & {file.name for file in new}
    before, after = (" ".join(f.name for f in side if f.name in shared) for side in (old, new))
    if before != after:
        yield FieldChange(f"{key} order", before, after)


def _packages(old: Derivation, new: Derivation) -> Iterator[FieldChange]:
    before, after = ({package.name: package for package in d.packages} for d in (old, new))
    for name in sorted({*before, *after}):
        was, now = before.get(name), after.get(name)
        if was and now and was != now and was.version == now.version:
            yield FieldChange(
                f"import[{name}]", *(f"{p.version} sha256:{p.sha256}" for p in (was, now))
            )
        elif was != now:
            yield FieldChange(f"import[{name}]", *(p.version if p else None for p in (was, now)))
