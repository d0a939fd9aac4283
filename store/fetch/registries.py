"""Where packages come from: our settings, else those of conda, pip, uv or apt, else the default."""

import glob
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from derivations.addresses import Address, redacted
from derivations.errors import InputError
from derivations.recipes.recipe import Import, Registry
from store.fetch.index_requests import (
    Demand,
    Places,
    is_channel_name,
    local_or_remote,
    public_index,
    require_met,
    spec_demands,
    split_channel,
)
from store.fetch.pip_settings import pip_settings
from store.fetch.uv_settings import uv_settings
from store.settings import Settings, settings_path

APT_FOLDER = "/etc/apt"


def registry_places(settings: Settings, registry: Registry, by_digest: bool = False) -> Places:
    """Raises InputError if another tool's settings want packages from a place that is not used.

    That cannot matter for a file whose digest is known, so `by_digest` leaves the check out.
    """
    if own := settings.registries.get(registry):
        return Places(_addresses(own, f"[registries] {registry} in {settings_path()}"))
    if registry == "debian":
        return Places(_addresses(_debian(), "apt's settings"))
    places, demands = _conda() if registry == "conda" else _pypi(settings)
    if not by_digest:
        require_met(demands, places)
    return places


def registry_urls(settings: Settings, registry: Registry, by_digest: bool = False) -> list[Address]:
    """The addresses of the channel, the simple indexes or the archive. Raises InputError."""
    return registry_places(settings, registry, by_digest).urls


def honour_or_refuse(
    settings: Settings, request: Import, where: str, demands: Sequence[Demand] = ()
) -> None:
    """Raises InputError unless solving `request` would take its packages from where they should be.

    Every import passes here before it is written into a recipe, and before it is solved.
    `demands` are what the file `where` says besides the packages themselves.
    """
    specs, demands = (*request.packages, *request.prefer, *request.omit), list(demands)
    for spec in specs:
        channel = split_channel(spec)[1] if request.registry == "conda" else ""
        is_address = "@" in spec or "://" in spec or redacted(spec) != spec
        if is_address or (channel and not is_channel_name(channel)):
            way_out = (
                "give its name, and put its index under [registries] in the settings; "
                "or build it with a recipe of its own"
            )
            said = f"{where}: [import] gives a package by its address"
            demands.append(Demand("own-source", said, way_out=way_out))
        elif channel:
            demands += spec_demands([spec], where)
    require_met(demands, registry_places(settings, request.registry))


def _addresses(texts: Iterable[str], where: str) -> list[Address]:
    return list(dict.fromkeys(local_or_remote(text.rstrip("/"), where) for text in texts))


def _conda() -> tuple[Places, list[Demand]]:
    # Imported late, as it brings YAML.
    from store.fetch.conda_settings import conda_channel

    urls, demands = conda_channel()
    return Places(_addresses(urls, "conda's settings")), demands


def _pypi(settings: Settings) -> tuple[Places, list[Demand]]:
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
        urls = _addresses([uv.default_index], "uv's settings")
    else:
        urls = _addresses([pip.get("index-url") or public_index()], "pip's settings")
    urls += _addresses(pip.get("extra-index-url", "").split(), "pip's settings")
    return Places(list(dict.fromkeys(urls)), links), uv.demands


def _debian() -> list[str]:
    # Vendors' archives often end in /debian too, but have other components or their own key.
    urls = [
        url
        for source in _apt_sources()
        if "deb" in source.get("types", "").split()
        and source.get("enabled", "").lower() not in ("no", "false", "off", "0", "disable")
        and "main" in source.get("components", "").split()
        and "debian-archive" in source.get("signed-by", "debian-archive")
        for url in source.get("uris", "").split()
        if re.fullmatch(r"(https?|file):.*/debian/?", url)
    ]
    if not urls:
        raise InputError(
            "no-registry",
            "this machine's apt settings name no Debian archive",
            f'add [registries] debian = ["ADDRESS OF A DEBIAN MIRROR"] to {settings_path()}',
        )
    return urls


def _apt_lists() -> tuple[str, str]:
    """apt's list of sources, and its directory of further lists."""
    if not (os.environ.get("APT_CONFIG") and shutil.which("apt-config")):
        return f"{APT_FOLDER}/sources.list", f"{APT_FOLDER}/sources.list.d"
    command = ["apt-config", "shell", "A", "Dir::Etc::sourcelist/f", "B", "Dir::Etc::sourceparts/d"]
    done = subprocess.run(command, capture_output=True, text=True, errors="surrogateescape")
    if done.returncode:
        problem = "apt cannot read the file that APT_CONFIG names"
        raise InputError("syntax", problem, "see `apt-config dump`")
    found = dict(word.split("=", 1) for word in shlex.split(done.stdout))
    return found.get("A", os.devnull), found.get("B", os.devnull)


def _apt_sources() -> Iterator[dict[str, str]]:
    """Each source, in either of apt's formats, by the lower-case field names of the newer one."""
    main, parts = _apt_lists()
    others = (path for path in glob.glob(f"{parts}/*") if path.endswith((".list", ".sources")))
    for path in filter(os.path.isfile, [main, *sorted(others)]):
        text = re.sub(r"(?m)^#.*\n?", "", Path(path).read_text(errors="replace"))
        if path.endswith(".sources"):
            for stanza in re.split(r"\n\s*\n", text):
                fields = re.findall(r"(?m)^([\w-]+):(.*(?:\n[ \t].*)*)", stanza)
                yield {name.lower(): value.strip() for name, value in fields}
            continue
        line = r"(?m)^[ \t]*deb[ \t]+(?:\[(.*?)\][ \t]*)?(\S+)[ \t]+\S+([^#\n]*)"
        for options, url, components in re.findall(line, text):
            given = dict(re.findall(r"(\S+?)=(\S+)", options))
            yield given | {"types": "deb", "uris": url, "components": components}
