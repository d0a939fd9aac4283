"""Read the user's settings from the settings file and from STORE_ variables, which override it."""

import os
from collections.abc import Iterator
from typing import Annotated, Literal

import msgspec

from derivations.errors import InputError, require_utf8
from derivations.recipes.misspelt_file_names import MisnamedFileFinder
from derivations.recipes.project import find_project
from derivations.recipes.read_toml_files import convert, dashed, error_at, locate, read_toml
from derivations.recipes.recipe import Registry, Section, Size, Text
from derivations.url_parsing import refuse_key
from sandbox.cgroup_limits import cpu_limit
from store.base.path_arguments import expand_variables, is_variable, typed_path
from store.base.units import parse_size


class Settings(Section, frozen=True):
    """The user's settings. `Context` fills in `root`, `cache` and `jobs` if they are unset."""

    root: Text = ""
    """The store directory. The variable `STORE_ROOT` overrides the setting `root`. Default:
    `~/.local/share/store`.
    """
    cache: Text = ""
    """The local cache directory, which holds the download cache and the compile cache. Several
    stores may share one local cache directory. The variable `STORE_CACHE` overrides the setting
    `cache`. Default: `~/.cache/store`.
    """
    recipes: tuple[Text, ...] = ()
    """Recipe directories, which are searched after those of `--recipes`, of the project and of
    `STORE_RECIPES`, and before the catalogue.
    """
    jobs: Annotated[int, msgspec.Meta(ge=0)] = 0
    """The job budget. The flag `-j` overrides the setting `jobs`. A `jobs` of 0 means the number of
    processors that the CPU affinity and the cgroup allow.
    """
    memory: Size = ""
    """The memory that all builds of one command may use together. The flag `--memory` overrides the
    setting `memory`. Default: 90% of the memory of the cgroup or of the host.
    """
    keep_going: bool = False
    """If true, a command builds all that it still can after one build has failed, as with `-k`."""
    compile_cache_size: Size = "20G"
    """The largest size of the compile caches of all packages together. Above `compile-cache-size`,
    the compile caches of the least recently built packages are removed.
    """
    certificates: Text = ""
    """A file of the certificate authorities to trust for downloads. Default: the file that the
    first of `SSL_CERT_FILE`, `REQUESTS_CA_BUNDLE`, `CURL_CA_BUNDLE` and `PIP_CERT` names, or else
    the host's authorities.
    """
    mirrors: dict[str, tuple[str, ...]] = {}
    """Mirrors for downloads. Each key is the start of an address. For an address with that start,
    `store` first tries each item of the value in place of the start.
    """
    registries: dict[Literal[Registry, "crates"], tuple[str, ...]] = {}
    """For each registry, the addresses from which its packages come. For a registry that is not
    listed, `store` follows your settings of conda, pip, uv or apt. `crates` is a sparse index of
    Rust crates, and has no default.
    """
    indexes: dict[str, str] = {}
    """The address of each PyPI index that a pin or a source may name with its key `index`."""
    channels: dict[str, str] = {}
    """The address of each conda channel that an import may name."""
    debian_keyring: Text = "/usr/share/keyrings/debian-archive-keyring.gpg"
    """The keyring with which the signatures of Debian's indexes are checked."""
    debian_snapshot: bool = False
    """Set `debian-snapshot` if your Debian archive is a snapshot that is frozen on purpose, so that
    `store lock` accepts an index that has expired, with a warning.
    """
    references: tuple[Text, ...] = ()
    """Reference areas, whose store paths are used where they are. The areas of this setting are
    searched after those of `--reference` and of `STORE_REFERENCES`.
    """
    pull_from: tuple[Text, ...] = ()
    """The caches from which commands pull what they would otherwise build. The caches are tried in
    order.
    """
    push_to: Text = ""
    """The cache to which `store push` sends store paths if you give no `--to`."""
    signing_key: Text = ""
    """The file of your signing key, for commands that get no `--key`. Write `env:NAME` to read the
    signing key from a variable, or `-` to read it from stdin.
    """
    trusted_keys: tuple[Text, ...] = ()
    """The files of the public keys whose signatures you accept, for commands that get no `--trust`.
    """
    required_audits: Annotated[int, msgspec.Meta(ge=0)] = 0
    """How many trusted keys must have confirmed a store path by an audit before `store` pulls it.
    """
    # Only ever set by a flag, so that no build is weakened unawares.
    weakened: tuple[str, ...] = ()
    # Also set only by flags: a store.toml, and recipe directories to search before the project's.
    project: Text = ""
    first_recipes: tuple[Text, ...] = ()


# Variables that users may expect to work, and what to use instead. Other programs use STORE_ too.
_NOT_VARIABLES = {
    "STORE_RECIPE": "STORE_RECIPES",
    "STORE_REFERENCE": "STORE_REFERENCES",
    "STORE_SETTING": "STORE_SETTINGS",
    "STORE_JOBS": "-j, or jobs in the settings",
    "STORE_MEMORY": "--memory, or memory in the settings",
    "STORE_PROJECT": "--project",
    "STORE_PLATFORM": "--platform",
    "STORE_PULL_FROM": "pull-from in the settings",
    "STORE_PUSH_TO": "--to, or push-to in the settings",
    "STORE_TRUSTED_KEYS": "--trust, or trusted-keys in the settings",
    "STORE_REQUIRED_AUDITS": "required-audits in the settings",
}


def settings_path() -> str:
    home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return _variable("STORE_SETTINGS") or f"{home}/store/settings.toml"


def load_settings(project: str = "") -> Settings:
    """Read the settings file and the STORE_ variables. Raises InputError for a bad value.

    `project` is a project's file or directory. By default it is sought from the working directory.
    """
    for name, instead in _NOT_VARIABLES.items():
        if os.environ.get(name):
            raise InputError("bad-value", f"{name} has no effect", f"unset it, and use {instead}")
    path = settings_path()
    settings = _read(path)

    def place(key: str, text: str) -> str:
        if not text:
            return ""
        try:
            # The file is UTF-8, whatever the locale.
            text = typed_path(expand_variables(os.fsdecode(text.encode()), key), key)
        except InputError as error:
            message = f"{locate([path], key)}: {error.message}"
            raise InputError(error.reason, message, error.hint) from None
        return os.path.join(os.path.dirname(os.path.abspath(path)), text)

    def address(key: str, text: str) -> str:
        return text if {":", "@"} & set(text.partition("/")[0]) else place(key, text)

    for text in (settings.signing_key, *settings.trusted_keys):
        refuse_key(text)
    signing_key = settings.signing_key
    if signing_key != "-" and not signing_key.startswith("env:"):
        signing_key = place("signing-key", signing_key)

    return completed(
        msgspec.structs.replace(
            settings,
            project=project or _nearest_project(),
            root=_variable("STORE_ROOT") or place("root", settings.root),
            cache=_variable("STORE_CACHE") or place("cache", settings.cache),
            recipes=(*_listed("STORE_RECIPES"), *(place("recipes", t) for t in settings.recipes)),
            references=(
                *_listed("STORE_REFERENCES"),
                *(place("references", text) for text in settings.references),
            ),
            pull_from=tuple(address("pull-from", text) for text in settings.pull_from),
            push_to=address("push-to", settings.push_to),
            signing_key=signing_key,
            trusted_keys=tuple(place("trusted-keys", text) for text in settings.trusted_keys),
            certificates=place("certificates", settings.certificates),
            debian_keyring=place("debian-keyring", settings.debian_keyring),
        )
    )


def completed(settings: Settings) -> Settings:
    """Return `settings` with defaults filled in, and with the store's directories made absolute.

    Raises InputError for a directory that PATH cannot hold, or a value of the wrong kind.
    """
    for key in ("recipes", "references", "pull_from", "trusted_keys"):
        if isinstance(getattr(settings, key), str | os.PathLike):
            raise InputError("bad-value", f"Settings.{key} is not a list", f"write {key}=[...]")
    if settings.jobs < 0:
        raise InputError("bad-value", "Settings.jobs is below zero", "give 1 or more")

    def absolute(text: str) -> str:
        return os.path.abspath(os.path.expanduser(text))

    root = absolute(settings.root or _variable("STORE_ROOT") or "~/.local/share/store")
    require_utf8(root, "the store directory", "choose another STORE_ROOT")
    references = tuple(map(absolute, settings.references))
    for place in (root, *references):
        if ":" in place or "\n" in place:
            raise InputError(
                "bad-value",
                f"{place!r} holds a colon or a line end, which no search path can hold",
                "choose another STORE_ROOT" if place == root else "mount the area elsewhere",
            )
    return msgspec.structs.replace(
        settings,
        root=root,
        cache=absolute(settings.cache or _variable("STORE_CACHE") or "~/.cache/store"),
        references=references,
        jobs=settings.jobs or cpu_limit(),
    )


def _nearest_project() -> str:
    try:
        return find_project(os.getcwd())
    except FileNotFoundError:
        # The working directory has been deleted.
        return ""


def _read(path: str) -> Settings:
    if not (os.environ.get("STORE_SETTINGS") or os.path.lexists(path)):
        MisnamedFileFinder().check(*os.path.split(path))
        return Settings()
    settings = convert(dashed(read_toml(path), path), Settings, [path])
    if settings.weakened:
        raise error_at(
            [path],
            "weakened",
            "the sandbox cannot be weakened in the settings",
            "remove the key, and give --weaken where it is needed",
            "unknown-key",
        )
    if settings.project or settings.first_recipes:
        key = "project" if settings.project else "first-recipes"
        problem = f"{locate([path], key)}: unknown key {key}"
        raise InputError("unknown-key", problem, "use --project or --recipes")
    for key, problem in _useless_values(settings):
        raise error_at([path], key, f"{key} {problem}", "correct it, or remove it")
    return settings


def _useless_values(settings: Settings) -> Iterator[tuple[str, str]]:
    # ccache would take zero for no limit.
    for key in ("memory", "compile-cache-size"):
        if (size := getattr(settings, key.replace("-", "_"))) and not parse_size(size):
            yield key, "cannot be zero"
    for key in ("recipes", "references", "pull-from", "trusted-keys"):
        if "" in getattr(settings, key.replace("-", "_")):
            yield key, "has an empty item"
    for key in ("mirrors", "registries", "indexes", "channels"):
        if not all(urls and all(urls) for urls in getattr(settings, key).values()):
            yield key, "has an entry with no address"
    # A source's address has a scheme, is a whole path, or is git's user@host:path.
    if not all(start.startswith("/") or ":" in start for start in settings.mirrors):
        yield "mirrors", "has a key that starts no address, as it lacks https:// or the like"


def _variable(name: str) -> str:
    return _expanded(os.environ.get(name, ""), name)


def _listed(name: str) -> list[str]:
    return [_expanded(item, name) for item in os.environ.get(name, "").split(os.pathsep) if item]


def _expanded(text: str, name: str) -> str:
    """Expand `~` and components like `$HOME` in a path, as cron and systemd do not."""
    parts = (expand_variables(p, name) if is_variable(p) else p for p in text.split("/"))
    return typed_path("/".join(parts), name)
