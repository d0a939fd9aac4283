"""The user's settings: the settings file, then the environment."""

import os
from typing import Annotated

import msgspec

from derivations.documents import convert, dashed, read_toml
from derivations.recipe import Registry, Section, Size


class Settings(Section, frozen=True):
    root: str = ""
    cache: str = ""
    recipes: tuple[str, ...] = ()
    jobs: Annotated[int, msgspec.Meta(ge=0)] = 0
    compile_cache_size: Size = "20G"
    certificates: str = ""
    # The start of an address, and what to try in its place first.
    mirrors: dict[str, tuple[str, ...]] = {}
    registries: dict[Registry, tuple[str, ...]] = {}
    debian_keyring: str = "/usr/share/keyrings/debian-archive-keyring.gpg"
    # Read-only published areas whose paths are used where they lie.
    references: tuple[str, ...] = ()
    # Only ever set by a flag, so that no build is weakened unawares.
    weakened: tuple[str, ...] = ()


def settings_path() -> str:
    home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return os.environ.get("STORE_SETTINGS") or f"{home}/store/settings.toml"


def load_settings() -> Settings:
    path, settings = settings_path(), Settings()
    if os.environ.get("STORE_SETTINGS") or os.path.exists(path):
        settings = convert(dashed(read_toml(path), path), Settings, [path])

    def place(text: str) -> str:
        return os.path.join(os.path.dirname(os.path.abspath(path)), os.path.expanduser(text))

    root = os.environ.get("STORE_ROOT") or place(settings.root or "~/.local/share/store")
    cache = os.environ.get("STORE_CACHE") or place(settings.cache or "~/.cache/store")
    listed = filter(None, os.environ.get("STORE_RECIPES", "").split(os.pathsep))
    return msgspec.structs.replace(
        settings,
        root=os.path.abspath(root),
        cache=os.path.abspath(cache),
        recipes=(*listed, *map(place, settings.recipes)),
        jobs=settings.jobs or len(os.sched_getaffinity(0)),
        references=tuple(map(place, settings.references)),
        weakened=(),
    )
