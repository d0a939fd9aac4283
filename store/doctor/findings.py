"""What a check found."""

from typing import Literal

import msgspec

from derivations.errors import Error


class Diagnosis(msgspec.Struct, frozen=True):
    """With a `problem` some commands fail; with a `warning` they are slower, or may fail."""

    check: str
    level: Literal["ok", "warning", "problem"]
    text: str
    remedy: str = ""


def failed(check: str, error: Error) -> Diagnosis:
    return Diagnosis(check, "problem", error.message, error.hint)
