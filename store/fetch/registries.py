"""Where packages come from: our settings, else those of conda, pip or apt, else their default."""

import configparser
import glob
import os
import re
import sys
from pathlib import Path
from typing import Any

from derivations.errors import InputError
from derivations.recipe import Registry
from store.settings import Settings, settings_path

CHANNEL = "conda-forge"


def registry_urls(settings: Settings, registry: Registry) -> list[str]:
    """Addresses without their last slash: of the channel, the simple index or the archive."""
    finders = {"conda": _conda, "debian": _debian, "pypi": _pypi}
    urls = settings.registries.get(registry) or finders[registry]()
    return list(dict.fromkeys(url.rstrip("/") for url in urls))


def _conda() -> list[str]:
    import yaml

    table: dict[str, Any] = {}
    names = ["/etc/conda/.condarc", "~/.config/conda/.condarc", "~/.conda/.condarc", "~/.condarc"]
    for name in [*names, "~/.mambarc", os.environ.get("CONDARC", "")]:
        if os.path.isfile(path := os.path.expanduser(name)):
            try:
                table |= yaml.safe_load(Path(path).read_bytes()) or {}
            except (yaml.YAMLError, TypeError, ValueError):
                raise InputError("syntax", f"{path} is not a YAML table", "mend it") from None
    if mirrors := (table.get("mirrored_channels") or {}).get(CHANNEL):
        return list(mirrors)
    custom = (table.get("custom_channels") or {}).get(CHANNEL)
    if base := custom or os.environ.get("CONDA_CHANNEL_ALIAS") or table.get("channel_alias"):
        return [f"{base.rstrip('/')}/{CHANNEL}"]
    from rattler import Channel

    return [Channel(CHANNEL).base_url]


def _pypi() -> list[str]:
    folders = [*os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":"), "/etc"]
    home = os.environ.get("XDG_CONFIG_HOME", "~/.config")
    names = [f"{folder}/pip/pip.conf" for folder in folders]
    names += ["/etc/pip.conf", "~/.pip/pip.conf", f"{home}/pip/pip.conf", f"{sys.prefix}/pip.conf"]
    parser = configparser.RawConfigParser()
    try:
        parser.read(map(os.path.expanduser, [*names, os.environ.get("PIP_CONFIG_FILE", "")]))
    except configparser.Error as error:
        raise InputError("syntax", str(error).splitlines()[0], "mend pip's settings") from None

    def setting(key: str) -> list[str]:
        values = [os.environ.get(f"PIP_{key.upper()}")]
        for section in ("install", "global"):
            values += [parser.get(section, k, fallback=None) for k in (key.replace("_", "-"), key)]
        return next(filter(None, values), "").split()

    if not (urls := setting("index_url")):
        from unearth import PackageFinder

        urls = [source["url"] for source in PackageFinder().sources]
    return urls + setting("extra_index_url")


def _debian() -> list[str]:
    urls: list[str] = []
    for path in ["/etc/apt/sources.list", *sorted(glob.glob("/etc/apt/sources.list.d/*"))]:
        if path.endswith((".list", ".sources")) and os.path.isfile(path):
            for line in Path(path).read_text(errors="replace").splitlines():
                if re.match(r"\s*(deb\s|URIs:)", line):
                    urls += re.findall(r"\s((?:https?|file):\S*/debian)/?(?=\s|$)", line)
    if not urls:
        raise InputError(
            "no-registry",
            "this machine's apt settings name no Debian archive",
            f'add [registries] debian = ["ADDRESS OF A DEBIAN MIRROR"] to {settings_path()}',
        )
    return urls
