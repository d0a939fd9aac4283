"""Check the names that users give to roots and views."""

import msgspec

from derivations.errors import InputError
from derivations.recipe import Name


def check_label(label: str, what: str) -> str:
    """For a name of the user's that becomes a file's."""
    try:
        return str(msgspec.convert(label, Name))
    except msgspec.ValidationError:
        hint = "start with a letter or digit, and use only those and . _ + -"
        raise InputError("bad-value", f"{what} cannot be named {label!r}", hint) from None
