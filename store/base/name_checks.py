"""Check that the names and versions which users give are valid, and so are safe as file names."""

import msgspec

from derivations.errors import InputError
from derivations.recipes.recipe import Name


def check_label(label: str, what: str) -> str:
    """Return `label`. Raises InputError unless it is a valid name, and so a safe file name."""
    require_form(label, Name, f"{what} cannot be named {label!r}")
    return label


def require_form(text: str, kind: object, problem: str) -> None:
    """Raise InputError with `problem` unless `text` has the form `kind`, such as `Name`."""
    try:
        msgspec.convert(text, kind)
    except msgspec.ValidationError:
        hint = "start with a letter or digit, and use only those and . _ + -"
        raise InputError("bad-value", problem, hint) from None
