"""An argument parser that refuses empty values, and a flag that is given two values."""

import argparse
from functools import partial
from typing import Any, NoReturn

from derivations.errors import InputError

# An empty value of these kinds is refused by its own parser, whose error gives an example.
_QUANTITIES = ("AGE", "SIZE", "TIME")


class Parser(argparse.ArgumentParser):
    """Raises InputError for each mistake, such as an empty value or a flag's second value."""

    def __init__(self, **options: Any) -> None:
        # argparse formats each flag that is added. To ask for the terminal's width, it would load
        # shutil and three compression libraries, in every command.
        super().__init__(formatter_class=partial(argparse.HelpFormatter, width=80), **options)
        self.register("action", None, _StoreOnce)
        self.register("action", "append", _Append)

    def format_help(self) -> str:
        self.formatter_class = argparse.RawDescriptionHelpFormatter
        return super().format_help()

    def error(self, message: str) -> NoReturn:
        raise InputError("usage", message, f"see `{self.prog} --help`")


class _StoreOnce(argparse.Action):
    _given = False

    def __call__(self, _: Any, args: argparse.Namespace, value: Any, flag: Any = None) -> None:
        if self.metavar not in _QUANTITIES:
            _require_value(flag, value)
        # As with make, a later -j wins over that of an alias.
        if self._given and value != getattr(args, self.dest) and self.dest != "jobs":
            raise InputError("usage", f"{flag} is given twice, and takes one value", "keep one")
        self._given = bool(flag)
        setattr(args, self.dest, value)


class _Append(argparse.Action):
    def __call__(self, _: Any, args: argparse.Namespace, value: Any, flag: Any = None) -> None:
        _require_value(flag, value)
        setattr(args, self.dest, [*(getattr(args, self.dest) or ()), value])


def _require_value(flag: str | None, value: object) -> None:
    if flag and value == "":
        hint = "give it a value or leave it out; is a shell variable unset?"
        raise InputError("usage", f"{flag} is empty", hint)
