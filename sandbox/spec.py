"""The data types that describe a sandbox and its use of resources."""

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
    """A command and the sandbox to run it in, which has only `mounts`, /proc, /dev and /etc."""

    command: tuple[str, ...]
    mounts: tuple[Bind | Link, ...]
    environment: dict[str, str]
    directory: str = "/"
    weakened: tuple[str, ...] = ()
    # Also the id of its group.
    user: int = 1000
    host_name: str = "localhost"


class Usage(msgspec.Struct, frozen=True):
    """What a sandbox uses. `memory` is the bytes of all processes, `largest` of the largest."""

    memory: int = 0
    largest: int = 0
    cpu_seconds: float = 0
