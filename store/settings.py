"""The user's settings: the settings file, then the environment."""

import os
from typing import Annotated

import msgspec

from derivations.documents import convert, dashed, locate, read_toml
from derivations.errors import InputError
from derivations.recipe import Registry, Section, Size, Text
from sandbox.limits import cpu_limit


class Settings(Section, frozen=True):
    root: Text = ""
    cache: Text = ""
    recipes: tuple[Text, ...] = ()
    jobs: Annotated[int, msgspec.Meta(ge=0)] = 0
    # For all builds together; by default most of what the cgroup allows.
    memory: Size = ""
    compile_cache_size: Size = "20G"
    certificates: Text = ""
    # The start of an address, and what to try in its place first.
    mirrors: dict[str, tuple[str, ...]] = {}
    registries: dict[Registry, tuple[str, ...]] = {}
    debian_keyring: Text = "/usr/share/keyrings/debian-archive-keyring.gpg"
    # Read-only published areas whose paths are used where they lie.
    references: tuple[Text, ...] = ()
    # Signed caches. `cache`, above, is this machine's folder of downloads.
    pull_from: tuple[Text, ...] = ()
    push_to: Text = ""
    signing_key: Text = ""
    trusted_keys: tuple[Text, ...] = ()
    # How many trusted keys must have reproduced a path before it is pulled.
    required_audits: Annotated[int, msgspec.Meta(ge=0)] = 0
    # Only ever set by a flag, so that no build is weakened unawares.
    weakened: tuple[str, ...] = ()


def settings_path() -> str:
    home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return _variable("STORE_SETTINGS") or f"{home}/store/settings.toml"


def load_settings() -> Settings:
    path, settings = settings_path(), Settings()
    if os.environ.get("STORE_SETTINGS") or os.path.exists(path):
        settings = convert(dashed(read_toml(path), path), Settings, [path])
    if settings.weakened:
        raise InputError(
            "unknown-key",
            f"{locate([path], 'weakened')}: the sandbox cannot be weakened in the settings",
            "remove the key, and give --weaken where it is needed",
        )

    def place(text: str) -> str:
        # The file is UTF-8, whatever the locale.
        text = os.path.expanduser(os.fsdecode(text.encode()))
        return text and os.path.join(os.path.dirname(os.path.abspath(path)), text)

    def address(text: str) -> str:
        return place(text) if text and ":" not in text.partition("/")[0] else text

    root = _variable("STORE_ROOT") or place(settings.root or "~/.local/share/store")
    cache = _variable("STORE_CACHE") or place(settings.cache or "~/.cache/store")
    return msgspec.structs.replace(
        settings,
        root=os.path.abspath(root),
        cache=os.path.abspath(cache),
        recipes=(*_listed("STORE_RECIPES"), *map(place, settings.recipes)),
        jobs=settings.jobs or cpu_limit(),
        references=(
            *map(os.path.abspath, _listed("STORE_REFERENCES")),
            *map(place, settings.references),
        ),
        pull_from=tuple(map(address, settings.pull_from)),
        push_to=address(settings.push_to),
        signing_key=place(settings.signing_key),
        trusted_keys=tuple(map(place, settings.trusted_keys)),
        certificates=place(settings.certificates),
        debian_keyring=place(settings.debian_keyring),
    )


def _variable(name: str) -> str:
    """cron and systemd leave a ~ as it stands."""
    return os.path.expanduser(os.environ.get(name, ""))


def _listed(name: str) -> list[str]:
    return [os.path.expanduser(item) for item in _variable(name).split(os.pathsep) if item]
