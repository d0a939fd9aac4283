"""Represent the package indexes and channels that a user's files and settings ask for.

Code that reads such a setting, as pip's `--index-url`, makes a `Demand` of it and decides nothing.
`Registry.require_sources` then honours or refuses it. No message repeats an address, as that may
hold a token.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

import msgspec

from derivations.url_parsing import Address, Secret, parse_address

# `index` takes the place of all others, as pip's --index-url does. `own-source` is a package
# that is to come from an address or a path, or to be built, and not from a registry.
Kind = Literal["index", "extra-index", "find-links", "no-index", "channel", "own-source"]


class Demand(msgspec.Struct, frozen=True):
    """A user's setting that says where packages must come from, such as pip's `--index-url`.

    For error messages, `said` describes the setting and its file, and `way_out` says how to undo
    it.
    """

    kind: Kind
    said: str
    # An address, a path or a channel's name.
    place: Secret = Secret()
    way_out: str = "remove that if the packages may come from where the settings point"


class Places(msgspec.Struct, frozen=True):
    """The addresses from which a package registry, such as PyPI, is read."""

    # Its indexes, or the mirrors of its one index.
    urls: list[Address]
    # Pages and directories that list files with no index, as pip's find-links do.
    links: list[Address] = []


def by_address(where: str) -> Demand:
    """Return the `Demand` that stands for a package given by URL in the recipe file `where`."""
    way_out = (
        "give its name, and put its index under [registries] in the settings; "
        "or build it with a recipe of its own"
    )
    return Demand(
        "own-source", f"{where}: [import] gives a package by its address", way_out=way_out
    )


def addresses_of(texts: Iterable[str], where: str) -> list[Address]:
    """Parse the addresses or paths of a registry, and drop repeats. Raises InputError."""
    return list(dict.fromkeys(local_or_remote(text.rstrip("/"), where) for text in texts))


def local_or_remote(text: str, where: str) -> Address:
    """Parse a package registry's URL or local path into an address. Raises InputError."""
    address = parse_address(text, where, paths=True)
    if address.scheme:
        return address
    return parse_address(Path(os.path.abspath(os.path.expanduser(text))).as_uri(), where)


def comparable(address: Address) -> str:
    """Return a text that is equal for all spellings of `address`, whatever login they have."""
    if address.scheme == "file":
        return os.path.realpath(unquote(address.path.reveal()))
    lower = msgspec.structs.replace(address, host=address.host.lower())
    return str(lower).replace("/t/...", "").rstrip("/")
