"""Put the versions of a package in order, by the rules of where it comes from."""

import re
from collections.abc import Callable
from typing import Any

from derivations.recipes.recipe import Registry
from store.registries.interface import registry_named

# Gives a version's sort key, or raises ValueError.
Order = Callable[[str], Any]
_PART = re.compile(r"(\d+)|(alpha|beta|dev|pre|rc|[ab](?=\d))|([a-z]+)")


def order_of(registry: Registry | None, name: str) -> Order:
    """Return the order of the versions of the pin `name` of `registry`, or else of a recipe."""
    if registry and (found := registry_named(registry)).ecosystem:
        return found.version_order
    return upstream_order(name)


def upstream_order(repository: str) -> Order:
    """Return the order of a repository's versions and tags, such as R_2_5_0 and curl-8_5_0."""
    own_name = re.escape(repository.rpartition("/")[2])

    def key(version: str) -> tuple[tuple[int, int, str], ...]:
        text = re.sub(rf"^(?:{own_name}(?=\D))?\D*|\+.*", "", version.lower())
        if not text:
            raise ValueError(version)
        text = re.sub(r"(?:[._-]0+)+(?![\d._-]*\d)", "", text)
        parts = [
            (0 if early else 2, int(n or 0), early + late) for n, early, late in _PART.findall(text)
        ]
        # The end sorts after `rc1`, and before a further number or a letter, as in 1.1.1w.
        return (*parts, (1, 0, ""))

    return key
