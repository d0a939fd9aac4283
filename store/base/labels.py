"""Check the names that users give to roots, views and added trees."""

import msgspec

from derivations.errors import InputError
from derivations.recipe import Name


def check_label(label: str, what: str) -> str:
    """For a name of the user's that becomes a file's."""
    require_form(label, Name, f"{what} cannot be named {label!r}")
    return label


def require_form(text: str, kind: object, problem: str) -> None:
    """`kind` is `Name` or `Version`."""
    try:
        msgspec.convert(text, kind)
    except msgspec.ValidationError:
        hint = "start with a letter or digit, and use only those and . _ + -"
        raise InputError("bad-value", problem, hint) from None
