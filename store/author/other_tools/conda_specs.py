"""Read conda's channels and match specs, as they stand in the files of conda and pixi."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from rattler import MatchSpec, Version, VersionSpec
from rattler.exceptions import InvalidMatchSpecError

from derivations.errors import InputError
from derivations.recipes.lockfile import Pin
from store.author.other_tools.requested_packages import AskedConda, PackageList
from store.registries.conda.channels import (
    CHANNEL,
    is_channel_name,
    is_public_channel,
    without_subdir,
)
from store.registries.interface import registry_named
from store.registries.requested_indexes import comparable, local_or_remote

_FILE = re.compile(
    r"(?P<channel>.+)/(?:noarch|linux-\w+)/(?P<name>[^/]+)-(?P<version>[^-/]+)-(?P<build>[^-/]+)"
    r"\.(?:conda|tar\.bz2)(?:#(?:sha256:)?(?P<digest>[0-9a-f]{32}|[0-9a-f]{64}))?"
)
_BEFORE_NAME = re.compile(r"([^\[]+):[\w-]*:(?=\w)")
_IN_BRACKETS = re.compile(r"\bchannel\s*=\s*['\"]?([^'\",\]\s]+)['\"]?\s*,?\s*")
# conda reads only KEY=VALUE in brackets, and passes over the rest, as in nbconvert[execute].
_PIPS_EXTRAS = re.compile(r"(?<=\w)\[[\w\s,.-]*\]")


def add_channels(found: PackageList, where: str, channels: Sequence[str]) -> None:
    for number, channel in enumerate(channels):
        item = f"{where}: channel {number + 1}"
        # `conda env export` lists it. conda takes from there only what the others lack.
        is_spare = channel == "defaults" and CHANNEL in channels[:number]
        if is_spare and channel not in found.settings.channels:
            found.leave_out(where, "the channel defaults", "what the others lack will not lock")
        elif channel == "nodefaults":
            continue
        elif (name := _channel_name(found, item, channel)) not in found.channels:
            found.channels.append(name)


def add_spec(found: PackageList, where: str, text: str) -> None:
    """Add a match spec or a package's address. One for Python chooses the project's Python."""
    name, spec = read_spec(found, where, text)
    if name not in ("python", "python_abi"):
        found.conda.append(AskedConda(name, spec, where))
    elif name == "python":
        bound_python(found, where, spec)


def bound_python(found: PackageList, where: str, spec: str) -> None:
    found.bound_python(where, spec, lambda version: _allows(spec, version))
    if "::" in spec or MatchSpec(spec).build not in (None, "*", "*_cpython"):
        found.leave_out(where, f"the build or channel in {spec}", "Python is the catalogue's")


def read_spec(found: PackageList, where: str, text: str) -> tuple[str, str]:
    """Return a package's name, and its match spec with any channel named as in the settings."""
    channel, text = "", _PIPS_EXTRAS.sub("", text.strip())
    if file := _FILE.fullmatch(text):
        channel, text = file["channel"], f"{file['name']} =={file['version']} {file['build']}"
        if digest := file["digest"]:
            text += f"[{'md5' if len(digest) == 32 else 'sha256'}={digest}]"
    elif re.search(r"\.(conda|tar\.bz2)(#.*)?$", text) and "[" not in text:
        problem = f"{where} gives a package by a file that is in no channel for Linux"
        raise InputError("bad-address", problem, "put it into a channel, and give its name")
    elif before := _BEFORE_NAME.match(text):
        channel, text = before[1], text[before.end() :]
    elif inside := _IN_BRACKETS.search(text):
        channel, text = inside[1], re.sub(r"\[\s*\]|,\s*(?=\])", "", text.replace(inside[0], ""))
    try:
        name = MatchSpec(text).name.normalized
    except InvalidMatchSpecError:
        name = ""
    if not name or "://" in text:
        hint = "write each as conda takes it, such as numpy=2.1"
        raise InputError("syntax", f"{where}: an item is not a conda package", hint)
    channel = channel and _channel_name(found, where, channel)
    # Where conda-forge comes first, naming it says nothing more.
    if channel == CHANNEL and found.channels[:1] in ([], [CHANNEL]):
        channel = ""
    return name, f"{channel}::{text}" if channel else text


def allows_file(spec: str, pin: Pin) -> bool:
    build = re.sub(r".*-|\.conda$|\.tar\.bz2$", "", pin.file)
    return _allows(spec, pin.version) and fnmatchcase(build, MatchSpec(spec).build or "*")


def _allows(spec: str, version: str) -> bool:
    return VersionSpec(MatchSpec(spec).version or "*").matches(Version(version))


def _channel_name(found: PackageList, where: str, text: str) -> str:
    if is_public_channel(text := without_subdir(text)):
        return CHANNEL
    # A longer name may hold a token.
    if re.fullmatch(r"\w[\w.-]*(/label/[\w.-]+)?", text):
        return found.name_of_channel(where, name=text.replace("/", "-"))
    if is_channel_name(text):
        problem = f"{where} asks for a channel by a name with slashes"
        raise InputError("other-registry", problem, "give its whole address there")
    mirrors = registry_named("conda").places(found.settings).urls
    if comparable(local_or_remote(text, where)) in map(comparable, mirrors):
        return CHANNEL
    try:
        return found.name_of_channel(where, address=text)
    except InputError as error:
        hint = f"{error.hint}; if it mirrors {CHANNEL}, list it under [registries] conda instead"
        raise InputError(error.reason, error.message, hint) from None
