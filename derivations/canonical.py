"""The one encoding that ids and build keys are hashed from. docs/formats.md defines it."""

from functools import cache, lru_cache

import msgspec
from blake3 import blake3


def encode(value: object) -> bytes:
    """Encode structs, tables, lists, text, integers, booleans and None, whatever the key order."""
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, (list, tuple)):
        return b"l%d:%s" % (len(value), b"".join(map(encode, value)))
    if isinstance(value, msgspec.Struct):
        value = _given(value)
    if isinstance(value, dict):
        pairs = [_text(key) + encode(value[key]) for key in sorted(value)]
        return b"d%d:%s" % (len(pairs), b"".join(pairs))
    if isinstance(value, bool):
        return b"t" if value else b"f"
    if isinstance(value, int):
        return b"i%d;" % value
    if value is None:
        return b"n"
    raise TypeError(f"{type(value).__name__} has no canonical encoding")


def digest(purpose: str, value: object) -> str:
    """128 bits of BLAKE3, in hex. `purpose` keeps the different kinds of key apart."""
    return blake3(encode([purpose, value])).hexdigest(length=16)


def plain(value: object) -> object:
    """`value` with each struct as a table of the fields that differ from their default.

    So a new field or table moves no id. msgspec's `omit_defaults` compares by identity, and would
    keep a table that merely equals its default.
    """
    if isinstance(value, msgspec.Struct):
        value = _given(value)
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value


def _given(value: msgspec.Struct) -> dict[str, object]:
    fields = zip(_defaults(type(value)), msgspec.structs.astuple(value), strict=True)
    return {key: given for (key, default), given in fields if given != default}


@cache
def _defaults(kind: type[msgspec.Struct]) -> list[tuple[str, object]]:
    return [
        (
            f.encode_name,
            f.default if f.default_factory is msgspec.NODEFAULT else f.default_factory(),
        )
        for f in msgspec.structs.fields(kind)
    ]


# Most of a derivation is keys and its platform, which the next one repeats.
@lru_cache(1024)
def _text(value: str) -> bytes:
    data = value.encode("utf-8", "surrogateescape")
    return b"s%d:%s" % (len(data), data)
