"""The one encoding that ids and build keys are hashed from. docs/formats.md defines it."""

from functools import cache

import msgspec
from blake3 import blake3


def encode(value: object) -> bytes:
    """Encode structs, tables, lists, text, integers, booleans and None, whatever the key order."""
    parts: list[bytes] = []
    _write(plain(value), parts)
    return b"".join(parts)


def digest(purpose: str, value: object) -> str:
    """128 bits of BLAKE3, in hex. `purpose` keeps the different kinds of key apart."""
    return blake3(encode([purpose, value])).hexdigest(length=16)


def plain(value: object) -> object:
    """`value` with each struct as a table of the fields that differ from their default.

    So a new field or table moves no id. msgspec's `omit_defaults` compares by identity, and would
    keep a table that merely equals its default.
    """
    if isinstance(value, msgspec.Struct):
        fields = zip(_defaults(type(value)), msgspec.structs.astuple(value), strict=True)
        return {key: plain(given) for (key, default), given in fields if given != default}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value


@cache
def _defaults(kind: type[msgspec.Struct]) -> list[tuple[str, object]]:
    return [
        (
            f.encode_name,
            f.default if f.default_factory is msgspec.NODEFAULT else f.default_factory(),
        )
        for f in msgspec.structs.fields(kind)
    ]


def _write(value: object, parts: list[bytes]) -> None:
    if isinstance(value, str):
        data = value.encode("utf-8", "surrogateescape")
        parts.append(b"s%d:%s" % (len(data), data))
    elif isinstance(value, dict):
        parts.append(b"d%d:" % len(value))
        for key in sorted(value):
            _write(key, parts)
            _write(value[key], parts)
    elif isinstance(value, list | tuple):
        parts.append(b"l%d:" % len(value))
        for item in value:
            _write(item, parts)
    elif isinstance(value, bool):
        parts.append(b"t" if value else b"f")
    elif isinstance(value, int):
        parts.append(b"i%d;" % value)
    elif value is None:
        parts.append(b"n")
    else:
        raise TypeError(f"{type(value).__name__} has no canonical encoding")
