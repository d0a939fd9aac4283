"""Refuse a flag that would have no effect, so that none is ignored in silence."""

import argparse
from collections.abc import Sequence

from derivations.errors import InputError
from store.objects.store_path_syntax import platform_of, store_path_in

_NAME_THE_RECIPE = "give the recipe's name instead"


def refuse_unused(
    args: argparse.Namespace, flags: Sequence[str], where: str, hint: str = "leave it out"
) -> None:
    """Raise InputError if one of `flags` was given. `where` ends "--FLAG has no effect ..."."""
    for flag in flags:
        if getattr(args, flag.removeprefix("--").replace("-", "_")):
            raise InputError("usage", f"{flag} has no effect {where}", hint)


def refuse_without_recipe(args: argparse.Namespace, flags: Sequence[str]) -> None:
    """Raise InputError if one of `flags`, which need a recipe, is given with only store paths."""
    if _names_only_store_paths(args):
        where = "on a store path, which does not say what it was built from"
        refuse_unused(args, flags, where, _NAME_THE_RECIPE)


def refuse_unused_on_store_paths(args: argparse.Namespace) -> None:
    """Refuse the flags that choose among a recipe's builds, if no name is that of a recipe."""
    if not _names_only_store_paths(args):
        return
    if "--set" not in args.used_on_paths:
        refuse_unused(args, ["--set"], "on a store path", _NAME_THE_RECIPE)
    platforms = [platform_of(store_path_in(name)) for name in args.names]
    if "--platform" not in args.used_on_paths and args.platform not in platforms:
        refuse_unused(args, ["--platform"], "on a store path of another platform", _NAME_THE_RECIPE)


def _names_only_store_paths(args: argparse.Namespace) -> bool:
    return bool(args.names) and all(map(store_path_in, args.names))
