"""Read and compare the channels that conda's match specs and settings name."""

import re
from collections.abc import Iterable

from derivations.recipes.platforms import Platform
from derivations.url_parsing import Address, Secret
from store.registries.requested_indexes import Demand, comparable, local_or_remote

CHANNEL = "conda-forge"
# In `CHANNEL::NAME` or `CHANNEL:NAMESPACE:NAME`, or in brackets.
_SPEC_CHANNEL = re.compile(r"^\s*([^\[]+):[\w-]*:|\bchannel\s*=\s*['\"]?([^'\",\]\s]+)")
_SUBDIR = re.compile(r"/(noarch|linux-\w+)/?$")


def is_same_channel(demand: Demand, used: Address) -> bool:
    """Return whether the conda channel at `used` is the one that the user asks for in `demand`.

    Any channel is accepted for conda-forge, as it may be a mirror.
    """
    text = without_subdir(demand.place.reveal())
    if is_public_channel(text):
        return True
    if is_channel_name(text):
        return comparable(used).endswith(f"/{text}")
    return comparable(local_or_remote(text, demand.said)) == comparable(used)


def without_subdir(text: str) -> str:
    """Return a channel's name or address without an ending such as `/linux-64`."""
    return _SUBDIR.sub("", text.rstrip("/"))


def subdir_of(platform: Platform) -> str:
    return f"linux-{platform.processor.removeprefix('x86_')}"


def is_channel_name(text: str) -> bool:
    """Return whether conda takes `text` for a channel's name, and not for an address or a path."""
    return bool(re.fullmatch(r"\w[\w./-]*", text))


def is_public_channel(text: str) -> bool:
    name = without_subdir(text)
    return name == CHANNEL or (not is_channel_name(name) and name == public_channel())


def channel_words(text: str) -> str:
    """Name a channel in a message. A name with slashes is left out, as it may hold a token."""
    is_plain = re.fullmatch(r"[\w.-]+(/label/[\w.-]+)?", text)
    return f"the channel {text}" if is_plain else "a channel by its address"


def split_channel(spec: str) -> tuple[str, str, str]:
    """Split a match spec into the text before its channel, the channel or "", and the rest."""
    if not (found := _SPEC_CHANNEL.search(spec)):
        return "", "", spec
    start, end = found.span(1 if found[1] else 2)
    return spec[:start], spec[start:end], spec[end:]


def spec_demands(specs: Iterable[str], where: str) -> list[Demand]:
    """Return a `Demand` for each channel that conda's match `specs`, in the file `where`, name."""
    channels = (split_channel(spec)[1] for spec in specs)
    return [
        Demand("channel", f"{where} asks for {channel_words(channel)}", Secret(channel))
        for channel in filter(None, channels)
    ]


def public_channel() -> str:
    from rattler import Channel

    return Channel(CHANNEL).base_url.rstrip("/")
