"""Answer a shell's request to complete a command, a flag, a recipe's name or an option."""

import argparse
import contextlib
from collections.abc import Callable, Iterator

import argcomplete
from argcomplete.completers import DirectoriesCompleter

from derivations.catalogue import Catalogue
from derivations.errors import Error
from store.commands._common_flags import settings_of
from store.context import catalogue_of


def complete(parser: argparse.ArgumentParser, command: argparse.ArgumentParser | None) -> None:
    """Print the completions for the shell, and end the process."""
    by_metavar = {
        "NAME": _asking(_names),
        "PKG.OPTION=VALUE": _asking(_options),
        "DIR": DirectoriesCompleter(),
    }
    actions = [*parser._actions, *command._actions] if command else parser._actions
    for action in actions:
        if completer := by_metavar.get(str(action.metavar)):
            vars(action)["completer"] = completer
    argcomplete.autocomplete(parser, always_complete_options=False)


def _asking(find: Callable[[Catalogue, str], Iterator[str]]) -> Callable[..., list[str]]:
    def completer(prefix: str, parsed_args: argparse.Namespace, **_: object) -> list[str]:
        # argcomplete gives only the flags after the command's name, so the others are left empty.
        empty = dict.fromkeys(("early_recipes", "recipes", "early_references", "references"), ())
        args = argparse.Namespace(**empty | {"project": ""} | vars(parsed_args))
        with contextlib.suppress(Error, OSError):
            return list(find(catalogue_of(settings_of(args)), prefix))
        return []

    return completer


def _names(catalogue: Catalogue, prefix: str) -> Iterator[str]:
    name, at, _ = prefix.partition("@")
    if at:
        yield from (f"{name}@{version}" for version in catalogue.recipe(name).versions)
    else:
        yield from catalogue.names()


def _options(catalogue: Catalogue, prefix: str) -> Iterator[str]:
    for name in catalogue.names():
        if prefix.startswith(f"{name}."):
            for recipe in catalogue.recipe(name).versions.values():
                yield from (f"{name}.{option}=" for option in (*recipe.options, "version"))
        else:
            yield f"{name}."
