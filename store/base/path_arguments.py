"""Read the local paths that users give in flags, variables and settings."""

import os
import re

from derivations.errors import InputError

_VARIABLE = r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})"


def typed_path(text: str, what: str) -> str:
    """Return the path `text` with its `~` expanded. `what` names the flag or setting in errors.

    Raises InputError if it names another machine, or starts with an unexpanded variable.
    """
    first = text.partition("/")[0]
    if ":" in first:
        # The text is not repeated, as it may hold a login.
        raise InputError(
            "bad-address",
            f"{what} looks like HOST:PATH or a URL, which cannot be used here",
            "mount that place or copy with rsync; for a local name with a colon, put ./ first",
        )
    if is_variable(first):
        raise InputError(
            "bad-value",
            f"{what} starts with {first}, which no shell has expanded",
            "write the path in full, or with ~",
        )
    if (path := os.path.expanduser(text)).startswith("~"):
        raise InputError(
            "bad-value",
            f"{what} starts with {first}, which is no user's home directory",
            "write ~/ for your own; for a name that starts with ~, put ./ first",
        )
    return path


def is_variable(text: str) -> bool:
    return bool(re.fullmatch(_VARIABLE, text))


def expand_variables(text: str, what: str) -> str:
    """Replace `$NAME` and `${NAME}`. Raises InputError if one is unset or empty."""

    def value(found: re.Match[str]) -> str:
        if known := os.environ.get(found[1] or found[2]):
            return known
        raise InputError(
            "bad-value", f"{what} holds {found[0]}, which is not set", "set it, or write it out"
        )

    return re.sub(_VARIABLE, value, text)
