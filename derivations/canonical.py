"""The one encoding that ids and build keys are hashed from. docs/formats.md defines it."""

import msgspec
from blake3 import blake3


def encode(value: object) -> bytes:
    """Encode structs, tables, lists, text, integers, booleans and None, whatever the key order.

    Structs leave out fields at their default, so that a new field moves no existing id.
    """
    parts: list[bytes] = []
    _write(msgspec.to_builtins(value), parts)
    return b"".join(parts)


def digest(purpose: str, value: object) -> str:
    """128 bits of BLAKE3, in hex. `purpose` keeps the different kinds of key apart."""
    return blake3(encode([purpose, value])).hexdigest(length=16)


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
