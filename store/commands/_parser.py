"""Refuse flags that would have no effect, or another than the user means."""

import argparse
from collections.abc import Iterator
from typing import Any, NoReturn

from derivations.addresses import without_logins
from derivations.errors import InputError
from store.base.escapes import without_controls
from store.base.user_paths import typed_path
from store.objects.path_text import platform_of, store_path_in

# The arguments that name a place on this machine, by where argparse keeps them.
_PATHS = {
    "early_recipes": "--recipes",
    "recipes": "--recipes",
    "early_references": "--reference",
    "references": "--reference",
    "project": "--project",
    "used_by": "--used-by",
    "forget": "--forget",
    "html": "--html",
    "junit": "--junit",
    "prefix": "--prefix",
    "tls_ca_file": "--tls-ca-file",
    "tls_cert": "--tls-cert",
}
_OWN_PATHS = {
    "develop": {"folder": "DIR"},
    "export": {"to": "--to"},
    "init": {"folder": "DIR", "from": "--from"},
    "keygen": {"file": "FILE"},
    "publish": {"folder": "--to"},
    "retire": {"folder": "--from"},
}
# Their own readers refuse an empty one, with an example.
_QUANTITIES = ("AGE", "SIZE", "TIME")
_NO_PLATFORM = ("accept", "bump", "completion", "develop", "doctor", "keygen", "retire", "schema")
# These find a store path's recipe again, with the options that it was built with.
_REBUILDING = ("audit", "verify")


class Parser(argparse.ArgumentParser):
    """Its flags take no empty value, and those that take one value take no second."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _One)
        self.register("action", "append", _Many)

    def error(self, message: str) -> NoReturn:
        super().error(shown(message))


def shown(message: str) -> str:
    """An error's text, without the logins and control characters that it may quote."""
    return without_controls(without_logins(message))


class _One(argparse.Action):
    _given = False

    def __call__(self, _: Any, args: argparse.Namespace, value: Any, flag: Any = None) -> None:
        if self.metavar not in _QUANTITIES:
            _require_value(flag, value)
        # As with make, a later -j wins over that of an alias.
        if self._given and value != getattr(args, self.dest) and self.dest != "jobs":
            raise InputError("usage", f"{flag} is given twice, and takes one value", "keep one")
        self._given = bool(flag)
        setattr(args, self.dest, value)


class _Many(argparse.Action):
    def __call__(self, _: Any, args: argparse.Namespace, value: Any, flag: Any = None) -> None:
        _require_value(flag, value)
        setattr(args, self.dest, [*(getattr(args, self.dest) or ()), value])


def _require_value(flag: str | None, value: object) -> None:
    if flag and value == "":
        hint = "give it a value or leave it out; is a shell variable unset?"
        raise InputError("usage", f"{flag} is empty", hint)


def check_usage(command: str, args: argparse.Namespace) -> None:
    """Expand `~` in the paths of `args`. Raises InputError for a flag that can't be honoured."""
    for dest, flag in (_PATHS | _OWN_PATHS.get(command, {})).items():
        if isinstance(value := getattr(args, dest, None), list):
            setattr(args, dest, [typed_path(item, flag) for item in value])
        elif value:
            setattr(args, dest, typed_path(value, flag))
    for dest, where, hint in _idle_flags(command, args):
        if getattr(args, dest, None):
            flag = "--set" if dest == "overrides" else f"--{dest.replace('_', '-')}"
            raise InputError("usage", f"{flag} has no effect {where}", hint or "leave it out")


def _idle_flags(command: str, args: argparse.Namespace) -> Iterator[tuple[str, str, str]]:
    """The flags that this call would ignore: each with the circumstance, and perhaps a hint."""
    names = getattr(args, "names", [])
    if command in _NO_PLATFORM:
        yield "platform", f"on `store {command}`", ""
    if command == "init":
        yield "project", "on `store init`", "give the directory as DIR"
    if command in ("run", "shell"):
        yield "json", f"on `store {command}`, whose output is the command's own", ""
    if command == "gc" and names:
        yield from ((d, "on named paths", "") for d in ("older_than", "max_size", "only"))
    if command == "gc" and not names:
        yield from ((d, "on `store gc` without a name", "") for d in ("platform", "overrides"))
    if command == "graph" and args.json:
        yield "dot", "with --json", "keep one of them"
    if command == "root" and args.action != "add":
        yield from ((d, f"on `store root {args.action}`", "") for d in ("platform", "overrides"))
    if command == "export" and args.to.endswith((".tar.zst", ".oci.tar")):
        yield "link", "on an archive", ""
    if command == "realise":
        if args.dry_run:
            yield from ((dest, "with --dry-run", "") for dest in ("clean", "resume"))
        if args.clean:
            yield "resume", "with --clean, which builds from the start", "keep one of them"
        if not args.cluster:
            for dest in ("tls_ca_file", "tls_cert", "tls_key"):
                yield dest, "without --cluster", "add --cluster tls://HOST:PORT"
    if command == "verify" and not args.repair:
        yield from ((d, "without --repair", "") for d in ("memory", "keep_going", "weaken"))
        if not names:
            yield "overrides", "without a name", "name the packages to verify"
    if command == "verify" and not names:
        yield "platform", "without a name", "name the packages to verify"
    if command == "audit":
        if not args.against:
            yield "trust", "without --against", "add --against with the cache's address"
        if args.html == args.junit:
            yield "html", "when --junit names the same file", "name two files"
    if command == "publish" and not args.urls:
        yield "trust", "without --from", "add --from with the cache's address"
    if command == "publish" and args.urls:
        for dest in ("overrides", "memory", "keep_going", "weaken"):
            yield dest, "with --from, which reads no recipe and builds nothing", ""
    paths = [store_path_in(name) for name in names]
    if paths and all(paths) and command != "why":
        hint = "give the recipe's name instead"
        if command not in _REBUILDING:
            yield "overrides", "on a store path", hint
        if command != "diff" and args.platform not in map(platform_of, paths):
            yield "platform", "on a store path of another platform", hint
        if command == "push" or (command == "publish" and not args.urls):
            for dest in ("sources", "build_requires"):
                yield dest, "on a store path, which does not say what it was built from", hint
