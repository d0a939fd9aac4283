"""Decide which indexes Python packages come from, by the settings of pip and uv."""

import os
from collections.abc import Sequence
from urllib.parse import urljoin

from derivations.errors import InputError
from derivations.url_parsing import parse_address
from store.registries.pypi.pip_settings import pip_settings
from store.registries.pypi.uv_settings import uv_settings
from store.registries.requested_indexes import (
    Demand,
    Places,
    addresses_of,
    comparable,
    local_or_remote,
)
from store.settings import Settings, settings_path


def configured_indexes(settings: Settings) -> tuple[Places, list[Demand]]:
    """Return the indexes that pip would read, and those that uv's settings ask for.

    Raises InputError.
    """
    project = os.path.abspath(settings.project or ".")
    pip, uv = pip_settings(), uv_settings(project)
    links = [
        local_or_remote(text, "pip's find-links") for text in pip.get("find-links", "").split()
    ]
    if pip.get("no-index", "").lower() in ("1", "on", "t", "true", "y", "yes"):
        if not links:
            raise InputError(
                "no-registry",
                "pip's settings say no-index, and give no find-links",
                f'set find-links, or add [registries] pypi = ["ADDRESS"] to {settings_path()}',
            )
        return Places([], links), uv.demands
    if uv.default_index and "index-url" not in pip:
        urls = addresses_of([uv.default_index], "uv's settings")
    else:
        urls = addresses_of([pip.get("index-url") or public_index()], "pip's settings")
    urls += addresses_of(pip.get("extra-index-url", "").split(), "pip's settings")
    return Places(list(dict.fromkeys(urls)), links), uv.demands


def index_remedy(demand: Demand, demands: Sequence[Demand], places: Places) -> str:
    """Return advice on how to make our settings use the Python index that `demand` asks for.

    Returns "" if `places`, the indexes in use, already satisfy it.
    """
    if demand.kind == "no-index":
        return "set no-index and find-links in pip's settings" if places.urls else ""
    place, setting = _place_of(demand), f"[registries] pypi in {settings_path()}"
    if demand.kind == "find-links":
        if place in map(comparable, places.links):
            return ""
        return "add it to find-links in pip's settings, and unset [registries] pypi"
    # Whatever the settings name may be a mirror of the public index, and so stands for it.
    public, used = comparable(parse_address(public_index(), "")), set(map(comparable, places.urls))
    named = {_place_of(other) for other in demands if other.kind in ("index", "extra-index")}
    if demand.kind == "index" and public not in named and not used <= named:
        return f"list only the indexes that it names under {setting}"
    if place != public and place not in used:
        return f"list it under {setting} (the newest version of any index wins)"
    return ""


def public_index() -> str:
    """Return the address of PyPI's simple index, on the site that package URLs resolve to."""
    from packageurl.contrib.purl2url import get_repo_url

    page: str = get_repo_url("pkg:pypi/any")  # type: ignore[no-untyped-call]
    return urljoin(page, "/simple/")


def _place_of(demand: Demand) -> str:
    return comparable(local_or_remote(demand.place.reveal(), demand.said))
