"""What a user has said about where packages come from is honoured or refused, never dropped.

Whatever reads such a statement, in any file, makes a `Demand` of it and decides nothing.
`require_met` decides. No message repeats an address, as that may hold a token.
"""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

import msgspec

from derivations.addresses import Address, Secret, parse_address
from derivations.errors import InputError
from store.settings import settings_path

CHANNEL = "conda-forge"
# `index` takes the place of all others, as pip's --index-url does. `own-source` is a package
# that is to come from an address or a path, or to be built, and not from a registry.
Kind = Literal["index", "extra-index", "find-links", "no-index", "channel", "own-source"]
# In `CHANNEL::NAME` or `CHANNEL:NAMESPACE:NAME`, or in brackets.
_SPEC_CHANNEL = re.compile(r"^\s*([^\[]+):[\w-]*:|\bchannel\s*=\s*['\"]?([^'\",\]\s]+)")
_SUBDIR = re.compile(r"/(noarch|linux-\w+)/?$")


class Demand(msgspec.Struct, frozen=True):
    """`said` names the file and what it says. `way_out` is how to take that back."""

    kind: Kind
    said: str
    # An address, a path or a channel's name.
    place: Secret = Secret()
    way_out: str = "remove that if the packages may come from where the settings point"


class Places(msgspec.Struct, frozen=True):
    """Where the settings point. For conda, `urls` are one channel and its mirrors."""

    urls: list[Address]
    links: list[Address] = []


def require_met(demands: Sequence[Demand], places: Places) -> None:
    """Raises InputError for the first demand that taking packages from `places` would break."""
    for demand in demands:
        if demand.kind == "own-source":
            problem = f"{demand.said}, which a lock file cannot hold"
            raise InputError("bad-address", problem, demand.way_out)
        if remedy := _remedy(demand, demands, places):
            problem = f"{demand.said}, but store would take the packages from elsewhere"
            raise InputError("other-registry", problem, f"{remedy}; or {demand.way_out}")


def _remedy(demand: Demand, demands: Sequence[Demand], places: Places) -> str:
    """What would meet `demand`, or "" if it is met."""
    setting = f"in {settings_path()}"
    if demand.kind == "no-index":
        return "set no-index and find-links in pip's settings" if places.urls else ""
    if demand.kind == "channel":
        if _is_channel(demand, places.urls[0]):
            return ""
        return (
            f"an import reads one channel, so if this one mirrors {CHANNEL}, "
            f'set [registries] conda = ["ITS ADDRESS"] {setting}'
        )
    place = _place_of(demand)
    if demand.kind == "find-links":
        is_met = place in map(_plain, places.links)
        return (
            "" if is_met else "add it to find-links in pip's settings, and unset [registries] pypi"
        )
    # Whatever the settings name may be a mirror of the public index, and so stands for it.
    public, used = _plain(parse_address(public_index(), "")), set(map(_plain, places.urls))
    named = {_place_of(other) for other in demands if other.kind in ("index", "extra-index")}
    if demand.kind == "index" and public not in named and not used <= named:
        return f"list only the indexes that it names under [registries] pypi {setting}"
    if place != public and place not in used:
        return f"list it under [registries] pypi {setting} (the newest version of any index wins)"
    return ""


def _is_channel(demand: Demand, used: Address) -> bool:
    text = _SUBDIR.sub("", demand.place.reveal().rstrip("/"))
    if is_public_channel(text):
        return True
    if is_channel_name(text):
        return _plain(used).endswith(f"/{text}")
    return _plain(local_or_remote(text, demand.said)) == _plain(used)


def is_channel_name(text: str) -> bool:
    """Whether conda takes `text` for a name, and not for an address or a path."""
    return bool(re.fullmatch(r"\w[\w./-]*", text))


def is_public_channel(text: str) -> bool:
    name = _SUBDIR.sub("", text.rstrip("/"))
    return name == CHANNEL or (not is_channel_name(name) and name == public_channel())


def channel_words(text: str) -> str:
    """For a message. A name with slashes may start with a token."""
    is_plain = re.fullmatch(r"[\w.-]+(/label/[\w.-]+)?", text)
    return f"the channel {text}" if is_plain else "a channel by its address"


def split_channel(spec: str) -> tuple[str, str, str]:
    """A match spec as the text before its channel, that channel or "", and the text after it."""
    if not (found := _SPEC_CHANNEL.search(spec)):
        return "", "", spec
    start, end = found.span(1 if found[1] else 2)
    return spec[:start], spec[start:end], spec[end:]


def spec_demands(specs: Iterable[str], where: str) -> list[Demand]:
    """What conda's match specs say about channels."""
    channels = (split_channel(spec)[1] for spec in specs)
    return [
        Demand("channel", f"{where} asks for {channel_words(channel)}", Secret(channel))
        for channel in filter(None, channels)
    ]


def local_or_remote(text: str, where: str) -> Address:
    """The address of a registry, which may be given as a path. Raises InputError."""
    address = parse_address(text, where, paths=True)
    if address.scheme:
        return address
    return parse_address(Path(os.path.abspath(os.path.expanduser(text))).as_uri(), where)


def public_index() -> str:
    from unearth import PackageFinder

    return PackageFinder().sources[0]["url"]


def public_channel() -> str:
    from rattler import Channel

    return Channel(CHANNEL).base_url.rstrip("/")


def _place_of(demand: Demand) -> str:
    return _plain(local_or_remote(demand.place.reveal(), demand.said))


def _plain(address: Address) -> str:
    """The same text for two spellings of a place, with whatever login."""
    if address.scheme == "file":
        return os.path.realpath(unquote(address.path.reveal()))
    lower = msgspec.structs.replace(address, host=address.host.lower())
    return str(lower).replace("/t/...", "").rstrip("/")
