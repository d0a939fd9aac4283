"""Add the flags that several commands have, and turn them into settings and a request."""

import argparse
import contextlib
import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec

from derivations.errors import InputError
from derivations.recipes.project import PROJECT_FILE
from sandbox.spec import WEAKENINGS
from store.base.path_arguments import typed_path
from store.base.units import parse_size
from store.context import Context
from store.realise.resolve_names import Request, last_failed
from store.settings import Settings, load_settings


def add_switch(parser: argparse._ActionsContainer, flag: str, text: str) -> None:
    parser.add_argument(flag, action="store_true", help=text)


def add_option(parser: argparse._ActionsContainer, flag: str, value: str, text: str) -> None:
    parser.add_argument(flag, default="", metavar=value, help=text)


def add_list(
    parser: argparse._ActionsContainer, flag: str, value: str, text: str, dest: str | None = None
) -> None:
    """Add a flag that may be repeated."""
    parser.add_argument(flag, action="append", default=[], dest=dest, metavar=value, help=text)


def add_path(
    parser: argparse._ActionsContainer, flag: str, value: str, text: str, **options: Any
) -> None:
    """Add a flag or a positional argument that names a local file or directory.

    A leading `~` is expanded, and a URL or `HOST:PATH` is refused. `options` are argparse's.
    """
    expand = partial(typed_path, what=flag if flag.startswith("-") else value)
    parser.add_argument(flag, type=expand, metavar=value, help=text, **options)


def add_common(parser: argparse.ArgumentParser, top: bool = False) -> None:
    """Add the flags that every command has.

    `top` is set for the parser before the command's name.
    """
    for flag, name, text in (
        ("--recipes", "recipes", "a recipe directory, which is searched before all others"),
        (
            "--reference",
            "references",
            "a reference area, whose store paths are used where they are",
        ),
    ):
        dest = f"early_{name}" if top else name
        add_path(parser, flag, "DIR", text, action="append", default=[], dest=dest)
    # A default in the command's parser would overwrite what stood before its name.
    keep = argparse.SUPPRESS
    text = "a store.toml or its directory (default: the nearest, from the working directory up)"
    add_path(parser, "--project", "PATH", text, default="" if top else keep)
    parser.add_argument(
        "--platform",
        default="" if top else keep,
        help="the platform to use, such as `deb13_amd64_gcc14`",
    )
    parser.add_argument(
        "--json",
        action="store_true",
        default=False if top else keep,
        help="print the result, or the error, as JSON",
    )


def add_names(
    parser: argparse.ArgumentParser, count: str = "+", used_on_paths: Sequence[str] = ()
) -> None:
    """Add the names of packages, and --set.

    `count` is argparse's `nargs`, but with `+` and `?` the names default to the project's packages.
    If all names are store paths, --set and --platform are refused unless they are `used_on_paths`.
    """
    text = "a package, as NAME or NAME@VERSION, or a store path"
    if count in ("+", "?"):
        text += " (default: the project's packages)"
    parser.add_argument("names", nargs="*", metavar="NAME", help=text)
    parser.set_defaults(name_count=count, used_on_paths=used_on_paths)
    add_list(
        parser,
        "--set",
        "PKG.OPTION=VALUE",
        "set an option of the recipe PKG; `PKG.version=VERSION` chooses its version",
    )


def add_building(parser: argparse.ArgumentParser) -> None:
    """Add the flags of a command that builds what is missing."""
    parser.add_argument(
        "-j",
        "--jobs",
        type=positive,
        metavar="N",
        help="the number of jobs that all builds together may run",
    )
    parser.add_argument(
        "--memory",
        type=_size,
        metavar="SIZE",
        help="the memory that all builds together may use, such as 32G",
    )
    parser.add_argument(
        "-k",
        "--keep-going",
        action="store_true",
        help="after a failure, build all that can still be built",
    )
    add_weaken(parser)


def add_trust(parser: argparse.ArgumentParser) -> None:
    text = "accept a cache's signatures by this public key (default: the setting `trusted-keys`)"
    add_list(parser, "--trust", "FILE.pub", text)


def add_weaken(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--weaken",
        action="append",
        choices=sorted(WEAKENINGS),
        help=(
            "let builds see the host's network or its /proc, on a host where the whole sandbox "
            "cannot start; the manifest records this"
        ),
    )


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _size(text: str) -> str:
    with contextlib.suppress(InputError):
        if parse_size(text):
            return text
    raise argparse.ArgumentTypeError(f"{text!r} is not a size above 0, such as 500M or 20GiB")


def fill_names(context: Context, args: argparse.Namespace) -> None:
    """Fill in the project's packages if no name was given. Raises InputError for a wrong count."""
    if (count := getattr(args, "name_count", "")) not in ("+", "?"):
        return
    if not args.names:
        project = context.catalogue.project
        args.names = list(project.packages)
        if not args.names:
            hint = f"name a package, or list some under packages in a {PROJECT_FILE} here or above"
            if project.path:
                hint = "name a package, or add one to the project with `store install NAME`"
            raise InputError("usage", f"`store {args.command}` needs a NAME", hint)
        if getattr(args.module, "DEFAULTS_TO_FAILED_BUILD", False):
            args.names = last_failed(context, request_of(args)) or args.names
    if count == "?" and len(args.names) > 1:
        hint = f"give one of {', '.join(args.names)}"
        raise InputError("usage", f"`store {args.command}` takes one NAME", hint)


def add_release_name(parser: argparse.ArgumentParser) -> None:
    text = "a published view or a pushed name (default: the project's name)"
    parser.add_argument("name", nargs="?", default="", metavar="NAME", help=text)


def release_name(context: Context, args: argparse.Namespace) -> str:
    if not (name := args.name or context.catalogue.project.title):
        hint = "name a view, or what was pushed"
        raise InputError("usage", f"`store {args.command}` needs a NAME outside a project", hint)
    return name


def request_of(args: argparse.Namespace) -> Request:
    return Request(args.names, args.platform, args.set)


def settings_of(args: argparse.Namespace) -> Settings:
    settings = load_settings(args.project)
    return msgspec.structs.replace(
        settings,
        first_recipes=(*args.early_recipes, *args.recipes),
        references=(
            *map(os.path.abspath, (*args.early_references, *args.references)),
            *settings.references,
        ),
        jobs=getattr(args, "jobs", None) or settings.jobs,
        memory=getattr(args, "memory", None) or settings.memory,
        keep_going=getattr(args, "keep_going", False) or settings.keep_going,
        weakened=tuple(sorted(set(getattr(args, "weaken", None) or ()))),
    )
