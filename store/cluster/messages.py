"""The messages that the command and the Dask workers send to each other."""

import msgspec

from derivations.derivation import Step
from store.build.options import BuildOptions
from store.stage.build_log import BuildError

# Raise this with any change to the messages below, or to a struct that they hold.
PROTOCOL = 3


class Resources(msgspec.Struct, frozen=True):
    """The cores and the bytes of memory that a worker has, or that a build is given."""

    cores: int
    memory: int

    def for_dask(self) -> dict[str, float]:
        return {"store-cores": self.cores, "store-memory": self.memory}


class BuildRequest(msgspec.Struct, frozen=True):
    """Asks a worker to build `step`, whose local files are in the store path `inputs`."""

    key: str
    topic: str
    step: Step
    inputs: str
    share: Resources
    options: BuildOptions
    weakened: tuple[str, ...]


class Progress(msgspec.Struct):
    """A worker's report of a build since its last one: new messages, state and log output."""

    key: str
    lines: list[tuple[str, str]] = []
    state: str = ""
    log_offset: int = 0
    log: bytes = b""


class Result(msgspec.Struct, frozen=True):
    """The outcome of a worker's build. `log` is all of the worker's `log_file`, compressed."""

    progress: Progress
    log: bytes
    log_file: str
    error: BuildError | None
