"""What passes between the command and the workers, beside the cache."""

import msgspec

from derivations.derivation import Step
from store.build.options import BuildOptions
from store.stage.build_log import BuildError

# Raise it with any change to these, or to a struct that they hold.
PROTOCOL = 3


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


class Result(msgspec.Struct, frozen=True):
    """`log` is the whole log, compressed; it lies at `log_file` on the worker."""

    progress: Progress
    log: bytes
    log_file: str
    error: BuildError | None
