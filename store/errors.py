"""Errors that several parts of the store raise."""

from derivations.errors import Error, InputError


class StoreError(Error):
    pass


class CancelledError(StoreError):
    def __init__(self) -> None:
        super().__init__("cancelled", "stopped before the end")


def refusal(problem: str, hint: str) -> InputError:
    """Return the error for a directory that cannot be exported or published to."""
    return InputError("bad-destination", problem, hint)


def newer_format(path: str, kind: str, found: int, known: int) -> StoreError:
    return StoreError(
        "newer-format",
        f"{path} has {kind} format {found}, and this release reads up to {known}",
        "upgrade store",
    )
