"""What passes between the command and the workers, beside the cache."""

import msgspec

from derivations.derivation import Step
from store.build.options import BuildOptions

# Raise it with any change to these, or to a struct that they hold.
PROTOCOL = 2


class Resources(msgspec.Struct, frozen=True):
    """What a worker has, or a build takes of it."""

    cores: int
    memory: int

    def resources(self) -> dict[str, float]:
        return {"store-cores": self.cores, "store-memory": self.memory}


class BuildRequest(msgspec.Struct, frozen=True):
    """`step` names its host files by their places in the store path `inputs`."""

    key: str
    topic: str
    step: Step
    inputs: str
    share: Resources
    options: BuildOptions
    weakened: tuple[str, ...]


class Progress(msgspec.Struct):
    """What has happened since the last report: lines to show, the state, and more of the log."""

    key: str
    lines: list[tuple[str, str]] = []
    state: str = ""
    log_offset: int = 0
    log: bytes = b""


class Failure(msgspec.Struct, frozen=True):
    reason: str
    message: str
    hint: str
    cause: str = ""


class Result(msgspec.Struct, frozen=True):
    """`log` is the whole log, compressed; it lies at `log_file` on the worker."""

    worker: str
    progress: Progress
    log: bytes
    log_file: str
    failure: Failure | None
