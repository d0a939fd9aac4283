"""The flags that several commands have, and what they ask for."""

import argparse
import contextlib
import os

import msgspec

from derivations.errors import InputError
from sandbox.spec import WEAKENINGS
from store.api import Request
from store.base.units import parse_size
from store.settings import Settings, load_settings


def add_common(parser: argparse.ArgumentParser, top: bool = False) -> None:
    """These may stand before the command's name as well as after it."""
    for flag, name, text in (
        ("--recipes", "recipes", "a folder of recipes, searched first (also STORE_RECIPES)"),
        ("--reference", "references", "a read-only area whose paths are used where they lie"),
    ):
        dest = f"early_{name}" if top else name
        parser.add_argument(flag, action="append", default=[], dest=dest, metavar="DIR", help=text)
    # A default in the command's parser would overwrite what stood before its name.
    keep = argparse.SUPPRESS
    parser.add_argument("--platform", default="" if top else keep, help="the platform to use")
    parser.add_argument(
        "--json", action="store_true", default=False if top else keep, help="print JSON"
    )


def add_names(parser: argparse.ArgumentParser, count: str | int = "+") -> None:
    parser.add_argument(
        "names", nargs=count, metavar="NAME", help="NAME, NAME@VERSION or a store path"
    )
    parser.set_defaults(many_names=count in ("+", "*"))
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        dest="overrides",
        metavar="PKG.OPTION=VALUE",
        help="set an option of a recipe, or with PKG.version its version",
    )


def add_building(parser: argparse.ArgumentParser) -> None:
    """For commands that realise what is missing."""
    parser.add_argument("-j", "--jobs", type=positive, metavar="N", help="the job budget")
    parser.add_argument(
        "--memory", type=_size, metavar="SIZE", help="the memory of all builds together, as 32G"
    )
    parser.add_argument(
        "-k",
        "--keep-going",
        action="store_true",
        help="after a failure, build all that still can be",
    )
    add_weaken(parser)


def add_weaken(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--weaken",
        action="append",
        choices=sorted(WEAKENINGS),
        help="do without a part of the sandbox; the manifest records it",
    )


def add_cluster(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("building on a Dask cluster")
    group.add_argument("--cluster", metavar="ADDRESS", help="tcp://HOST:PORT or tls://HOST:PORT")
    for flag, text in (
        ("--tls-ca-file", "the authority that signed the scheduler's certificate"),
        ("--tls-cert", "this client's certificate"),
        ("--tls-key", "its secret key"),
    ):
        group.add_argument(flag, default="", metavar="FILE", help=text)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _size(text: str) -> str:
    with contextlib.suppress(InputError):
        if parse_size(text):
            return text
    raise argparse.ArgumentTypeError(f"{text!r} is not a size above 0, such as 500M or 20GiB")


def request_of(args: argparse.Namespace) -> Request:
    return Request(args.names, args.platform, args.overrides)


def settings_of(args: argparse.Namespace) -> Settings:
    settings = load_settings()
    return msgspec.structs.replace(
        settings,
        recipes=(*args.early_recipes, *args.recipes, *settings.recipes),
        references=(
            *map(os.path.abspath, (*args.early_references, *args.references)),
            *settings.references,
        ),
        jobs=getattr(args, "jobs", None) or settings.jobs,
        memory=getattr(args, "memory", None) or settings.memory,
        keep_going=getattr(args, "keep_going", False) or settings.keep_going,
        weakened=tuple(sorted(set(getattr(args, "weaken", None) or ()))),
    )
