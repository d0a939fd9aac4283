"""Encode values as canonical bytes and hash them, for ids and build keys. See docs/formats.md."""

from functools import cache, lru_cache

import msgspec
from blake3 import blake3


class Encoded(msgspec.Struct, frozen=True):
    """A value's encoding, which `encode` takes in place of the value."""

    data: bytes


_shared: dict[tuple[type, bytes], Encoded] = {}


def shared(value: object) -> Encoded:
    """Encode a large value that many others contain. Equal values are encoded only once."""
    if (key := (type(value), msgspec.json.encode(value))) not in _shared:
        _shared[key] = Encoded(encode(value))
    return _shared[key]


def encode(value: object) -> bytes:
    """Encode structs, tables, lists, text, integers, booleans and None, whatever the key order."""
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, (list, tuple)):
        return b"l%d:%s" % (len(value), b"".join(map(encode, value)))
    if isinstance(value, msgspec.Struct):
        if isinstance(value, Encoded):
            return value.data
        value = given_fields(value)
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
    """Return a 128-bit BLAKE3 of `value` in hex. Different `purpose`s give different digests."""
    return blake3(encode([purpose, value])).hexdigest(length=16)


def plain(value: object) -> object:
    """Return `value` with each struct turned into a dict of its fields that are not the default.

    So adding a field to a struct changes no id. msgspec's `omit_defaults` compares by identity, and
    would keep a table that merely equals its default.
    """
    if isinstance(value, msgspec.Struct):
        value = given_fields(value)
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value


def given_fields(value: msgspec.Struct) -> dict[str, object]:
    """Return the fields that are not the default, by the names that they are encoded with."""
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


# Cached, as most of a derivation's text is key names, which all of them share.
@lru_cache(1024)
def _text(value: str) -> bytes:
    data = value.encode("utf-8", "surrogateescape")
    return b"s%d:%s" % (len(data), data)
