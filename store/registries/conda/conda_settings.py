"""Read conda's own settings (.condarc files and variables) to find conda-forge's address."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import yaml

from derivations.errors import InputError
from derivations.recipes.read_toml_files import read_text
from derivations.url_parsing import Secret, redacted
from store.registries.conda.channels import (
    CHANNEL,
    channel_words,
    is_channel_name,
    public_channel,
)
from store.registries.requested_indexes import Demand

SYSTEM_DIRECTORIES = ("/etc/conda", "/var/lib/conda")
_WHERE = "conda's settings"
_ALIASES = {"channel": "channels", "whitelist_channels": "allowlist_channels"}
# Anaconda's own channels, which its installers list, and conda-build's. None is a user's choice.
_STOCK = re.compile(r"defaults|nodefaults|local|.*/pkgs/(main|r|free|msys2|pro)/?")


class _Settings(msgspec.Struct):
    channels: list[str] = []
    default_channels: list[str] = []
    allowlist_channels: list[str] = []
    denylist_channels: list[str] = []
    channel_alias: str = ""
    custom_channels: dict[str, str] = {}
    custom_multichannels: dict[str, list[str]] = {}
    # mamba's.
    mirrored_channels: dict[str, list[str]] = {}

    def addresses(self, channel: str) -> list[str]:
        """Return the URLs that conda reads for `channel`, an item of its `channels` setting."""
        groups = {"defaults": self.default_channels} | self.custom_multichannels
        members = (groups | self.mirrored_channels).get(channel, [channel])
        return [self._address(member).rstrip("/") for member in members]

    def _address(self, channel: str) -> str:
        if not is_channel_name(channel):
            return channel
        if base := self.custom_channels.get(channel.partition("/")[0]):
            return f"{base.rstrip('/')}/{channel}"
        for group in (self.default_channels, *self.custom_multichannels.values()):
            for member in group:
                if "://" in member and member.rstrip("/").endswith(f"/{channel}"):
                    return member
        return f"{self.channel_alias.rstrip('/') or public_channel().rpartition('/')[0]}/{channel}"


class _Value(NamedTuple):
    """A value of a .condarc file: text, a list or a table.

    `flag` is from a comment as `#!final`.
    """

    data: Any
    flag: str = ""


def conda_channel() -> tuple[list[str], list[Demand]]:
    """Return conda-forge's addresses, and the channels that conda's settings put before it.

    Raises InputError.
    """
    settings = _read_settings()
    by_name = settings.addresses(CHANNEL)
    listed = {url: name for name in settings.channels for url in settings.addresses(name)}
    urls = [url for url in listed if url in by_name or url.endswith(f"/{CHANNEL}")]
    own = [url for url, name in listed.items() if not any(map(_STOCK.fullmatch, (name, url)))]
    if not urls and by_name == [public_channel()]:
        # conda would not read the public channel at all, so a mirror may have any name.
        urls = [
            url for url in own if url != f"{public_channel().rpartition('/')[0]}/{listed[url]}"
        ][:1]
    urls = _allowed(settings, urls or by_name)
    order = list(listed)
    ahead = order[: order.index(urls[0])] if urls[0] in order else order
    way_out = f"put {CHANNEL} first, with `conda config --prepend channels {CHANNEL}`"
    return urls, [
        Demand("channel", f"{_WHERE} prefer {channel_words(listed[url])}", Secret(url), way_out)
        for url in ahead
        if url in own
    ]


def _allowed(settings: _Settings, urls: list[str]) -> list[str]:
    def plain(channels: Sequence[str]) -> set[str]:
        return {redacted(url) for channel in channels for url in settings.addresses(channel)}

    for url in urls:
        if unset := re.search(r"\$\{\w+\}|^\$\w+", url):
            problem = f"{_WHERE} name a channel by {unset[0]}, which is not set"
            raise InputError("bad-value", problem, "set that variable")
    allowed = plain(settings.allowlist_channels or urls) - plain(settings.denylist_channels)
    if not (urls := [url for url in urls if redacted(url) in allowed]):
        raise InputError(
            "no-registry",
            f"{_WHERE} allow no address of {CHANNEL}",
            "see `conda config --show-sources`, or name a mirror under [registries] conda",
        )
    return urls


def _read_settings() -> _Settings:
    sources = [*map(_read_file, dict.fromkeys(_files())), _read_variables()]
    try:
        return msgspec.convert(_merged(sources), _Settings)
    except (msgspec.ValidationError, TypeError):
        problem = f"in {_WHERE}, a setting of channels has a value of the wrong kind"
        raise InputError("bad-value", problem, "see `conda config --validate`") from None


def _files() -> Iterator[str]:
    """Yield conda's settings files. A later one overrides an earlier one."""

    def within(*directories: str | None) -> list[str]:
        names = (".condarc", "condarc", "condarc.d", ".mambarc")
        return [f"{directory}/{name}" for directory in filter(None, directories) for name in names]

    variable = os.environ.get
    program = variable("CONDA_EXE") or shutil.which("conda")
    root = variable("CONDA_ROOT") or (program and os.path.realpath(f"{program}/../.."))
    config = variable("XDG_CONFIG_HOME")
    places = within(*SYSTEM_DIRECTORIES, root, variable("MAMBA_ROOT_PREFIX"))
    places += within(config and f"{config}/conda", "~/.config/conda", "~/.conda")
    places += ["~/.condarc", "~/.mambarc", *within(variable("CONDA_PREFIX"))]
    for place in map(
        os.path.expanduser, [*places, variable("CONDARC", ""), variable("MAMBARC", "")]
    ):
        if os.path.isdir(place):
            names = (name for name in sorted(os.listdir(place)) if name.endswith((".yml", ".yaml")))
            yield from filter(os.path.isfile, (f"{place}/{name}" for name in names))
        elif os.path.isfile(place):
            yield place


def _read_file(path: str) -> _Value:
    text = read_text(path)
    lines = text.splitlines()

    def value_of(node: yaml.Node, start: yaml.Node) -> _Value:
        comment = re.search(r"#\s*!(\w+)\s*$", lines[start.start_mark.line])
        data: Any = node.value
        if isinstance(node, yaml.SequenceNode):
            data = [value_of(item, item) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            data = {key.value: value_of(item, key) for key, item in node.value}
        return _Value(data, comment[1] if comment else "")

    try:
        table = {}
        if top := yaml.compose(text, yaml.SafeLoader):
            for key, node in top.value:
                name = _ALIASES.get(key.value, key.value)
                if name in _Settings.__struct_fields__ and not node.tag.endswith(":null"):
                    table[name] = value_of(node, key)
    except (yaml.YAMLError, TypeError, ValueError, RecursionError):
        # The parser's own message would quote the line, which may hold a login.
        raise InputError("syntax", f"{path} is not a YAML table", "fix it") from None
    return _Value(table)


def _read_variables() -> _Value:
    table = {}
    for name, default in msgspec.structs.asdict(_Settings()).items():
        if (text := os.environ.get(f"CONDA_{name.upper()}")) and not isinstance(default, dict):
            items = [_Value(item) for item in map(str.strip, text.split(",")) if item]
            table[name] = _Value(items if isinstance(default, list) else text.strip())
    return _Value(table)


def _merged(values: Sequence[_Value]) -> Any:
    """Merge one setting's values from several .condarc files, as conda does.

    Later text wins, later lists go in front, and tables merge by key, up to a `#!final`.
    """
    flags = [value.flag for value in values]
    values = values[: flags.index("final") + 1] if "final" in flags else values
    if len({type(value.data) for value in values}) > 1:
        raise TypeError
    if isinstance(last := values[-1].data, str):
        return os.path.expandvars(last)
    if isinstance(last, dict):
        keys = {key for value in values for key in value.data}
        return {key: _merged([v.data[key] for v in values if key in v.data]) for key in keys}
    items = [item for value in reversed(values) for item in value.data]
    top = [item for value in values for item in value.data if item.flag == "top"]
    bottom = [_merged([item]) for item in items if item.flag == "bottom"]
    texts = dict.fromkeys(_merged([item]) for item in (*top, *items))
    return [text for text in texts if text not in bottom] + bottom
