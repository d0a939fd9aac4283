"""What a sandbox holds, as data."""

import msgspec

# What a host may be unable to give, and a user may choose to do without.
WEAKENINGS = {
    "network": "builds share the host's network",
    "proc": "builds see the host's /proc and its processes",
}


class Bind(msgspec.Struct, frozen=True):
    host: str
    inside: str
    writable: bool = False


class Link(msgspec.Struct, frozen=True):
    text: str
    inside: str


class Spec(msgspec.Struct, frozen=True):
    """Besides `mounts` there are only /proc, /dev and a small /etc."""

    command: tuple[str, ...]
    mounts: tuple[Bind | Link, ...]
    environment: dict[str, str]
    directory: str = "/"
    weakened: tuple[str, ...] = ()
    # Open files that the command inherits.
    descriptors: tuple[int, ...] = ()


class Outcome(msgspec.Struct, frozen=True):
    """`peak_memory` is the largest sampled sum over all processes, in bytes."""

    status: int
    seconds: float
    peak_memory: int
