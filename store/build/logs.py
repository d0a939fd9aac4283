"""What a build's log says of its progress and of its failure."""

import os
import re

from derivations.derivation import Step
from store.errors import StoreError

_PROGRESS = re.compile(r"^\[ *(\d+/\d+|\d+%)\]", re.MULTILINE)
_SHOWN_LINES = 20


def progress_in(log_file: str) -> str:
    """ninja's or make's last count."""
    found = _PROGRESS.findall(_tail(log_file))
    return f"[{found[-1]}]" if found else ""


def failure(step: Step, what: str, status: int, log_file: str) -> StoreError:
    lines = "".join(f"\n  | {line[:300]}" for line in _tail(log_file).splitlines()[-_SHOWN_LINES:])
    return StoreError(
        f"{what}-failed",
        f"the {what} of {step.name} ({step.recipe_path}) failed with status {status}{lines}",
        f"the whole log is {log_file}; `store log {step.name}` prints it",
    )


def _tail(log_file: str) -> str:
    with open(log_file, "rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - (1 << 16)))
        return file.read().decode(errors="replace")
