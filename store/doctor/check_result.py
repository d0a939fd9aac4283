"""The result of one of `store doctor`'s checks."""

from typing import Literal

import msgspec

from derivations.errors import Error


class Diagnosis(msgspec.Struct, frozen=True):
    """What one check found, and the `remedy` if something is wrong.

    A `problem` makes some commands fail. A `warning` means that they are slower, or may fail.
    """

    check: str
    level: Literal["ok", "warning", "problem"]
    text: str
    remedy: str = ""


def failed(check: str, error: Error) -> Diagnosis:
    return Diagnosis(check, "problem", error.message, error.hint)
