"""Where packages come from: our settings, else those of conda, pip or apt, else their default."""

import configparser
import glob
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from derivations.addresses import Address, parse_address
from derivations.errors import InputError
from derivations.recipe import Registry
from store.settings import Settings, settings_path

CHANNEL = "conda-forge"
APT_FOLDER = "/etc/apt"


def registry_urls(settings: Settings, registry: Registry) -> list[Address]:
    """The addresses of the channel, the simple indexes or the archive. Raises InputError."""
    finders = {"conda": (_conda, "conda"), "debian": (_debian, "apt"), "pypi": (_pypi, "pip")}
    find, tool = finders[registry]
    own = settings.registries.get(registry)
    where = f"[registries] {registry} in {settings_path()}" if own else f"{tool}'s settings"
    return list(dict.fromkeys(_address(text.rstrip("/"), where) for text in own or find()))


def find_links(settings: Settings) -> list[Address]:
    """pip's directories and pages of files, unless our settings name the indexes."""
    texts = [] if settings.registries.get("pypi") else _pip_setting("find-links").split()
    return [_address(text, "pip's find-links") for text in texts]


def _address(text: str, where: str) -> Address:
    address = parse_address(text, where, paths=True)
    if address.scheme:
        return address
    return parse_address(Path(os.path.abspath(os.path.expanduser(text))).as_uri(), where)


def _conda() -> list[str]:
    import yaml

    table: dict[str, Any] = {}
    names = ["/etc/conda/.condarc", "~/.config/conda/.condarc", "~/.conda/.condarc", "~/.condarc"]
    for name in [*names, "~/.mambarc", os.environ.get("CONDARC", "")]:
        if os.path.isfile(path := os.path.expanduser(name)):
            try:
                table |= yaml.safe_load(Path(path).read_bytes()) or {}
            except (yaml.YAMLError, TypeError, ValueError):
                raise InputError("syntax", f"{path} is not a YAML table", "fix it") from None
    if mirrors := (table.get("mirrored_channels") or {}).get(CHANNEL):
        return list(mirrors)
    custom = (table.get("custom_channels") or {}).get(CHANNEL)
    if base := custom or os.environ.get("CONDA_CHANNEL_ALIAS") or table.get("channel_alias"):
        return [f"{base.rstrip('/')}/{CHANNEL}"]
    from rattler import Channel, ChannelConfig

    # The default root is the working directory, whose name may not be UTF-8.
    return [Channel(CHANNEL, ChannelConfig(root_dir="/")).base_url]


def _pypi() -> list[str]:
    if _pip_setting("no-index").lower() in ("1", "on", "t", "true", "y", "yes"):
        if not _pip_setting("find-links"):
            raise InputError(
                "no-registry",
                "pip's settings say no-index, and give no find-links",
                f'set find-links, or add [registries] pypi = ["ADDRESS"] to {settings_path()}',
            )
        return []
    if not (index := _pip_setting("index-url")):
        from unearth import PackageFinder

        index = PackageFinder().sources[0]["url"]
    return [index, *_pip_setting("extra-index-url").split()]


def _pip_setting(key: str) -> str:
    folders = [*os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":"), "/etc"]
    home = os.environ.get("XDG_CONFIG_HOME", "~/.config")
    names = [f"{folder}/pip/pip.conf" for folder in folders]
    names += ["/etc/pip.conf", "~/.pip/pip.conf", f"{home}/pip/pip.conf", f"{sys.prefix}/pip.conf"]
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    parser = configparser.RawConfigParser()
    parser.optionxform = lambda name: name.lower().replace("_", "-")  # type: ignore[assignment]
    for name in [] if chosen == os.devnull else [*names, chosen]:
        try:
            parser.read(os.path.expanduser(name))
        except (configparser.Error, UnicodeError):
            # The parser's own message would quote the line, which may hold a login.
            raise InputError("syntax", f"{name} is not a valid pip.conf", "fix it") from None
    values = [os.environ.get(f"PIP_{key.upper().replace('-', '_')}")]
    values += [parser.get(section, key, fallback=None) for section in ("install", "global")]
    return next(filter(None, values), "").strip()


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


def _apt_sources() -> Iterator[dict[str, str]]:
    """Each source, in either of apt's formats, by the lower-case field names of the newer one."""
    for path in [
        f"{APT_FOLDER}/sources.list",
        *sorted(glob.glob(f"{APT_FOLDER}/sources.list.d/*")),
    ]:
        if not path.endswith((".list", ".sources")) or not os.path.isfile(path):
            continue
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
