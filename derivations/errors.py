"""Errors that a user can act on."""

from collections.abc import Iterable


class Error(Exception):
    """An error for the user: a `message`, a `hint` on what to do, and a `reason` for scripts."""

    exit_code = 1

    def __init__(self, reason: str, message: str, hint: str = "") -> None:
        super().__init__(reason, message, hint)
        self.reason = reason
        self.message = message
        self.hint = hint
        # More facts for `--json`, such as which builds failed.
        self.details: dict[str, object] = {}

    def __str__(self) -> str:
        return self.message


class InputError(Error):
    """A bad recipe, lock file, setting or argument."""

    exit_code = 2


def suggest(word: str, known: Iterable[str], otherwise: str) -> str:
    import difflib

    close = difflib.get_close_matches(word, sorted(set(known)), n=3)
    return f"did you mean {' or '.join(close)}?" if close else otherwise


def require_utf8(text: str, what: str, hint: str) -> None:
    """Raise InputError if `text`, such as a file name or an argument, is not valid UTF-8.

    JSON and TOML cannot hold those, so check whatever will be written into either.
    """
    try:
        text.encode(errors="surrogateescape").decode()
    except UnicodeError:
        raise InputError("encoding", f"{what} {text!a} is not UTF-8", hint) from None
