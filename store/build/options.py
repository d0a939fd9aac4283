"""The options that a command gives to its builds, besides the user's settings."""

from collections.abc import Collection, Sequence

import msgspec

# What an audit's build can have different from an ordinary one.
VARIATIONS = (
    *("date", "time-zone", "locale", "user", "host-name"),
    *("jobs", "file-order", "kernel", "processor"),
)


class Cluster(msgspec.Struct, frozen=True):
    """The address of a Dask scheduler to build on. The TLS files default to Dask's settings."""

    address: str
    ca_file: str = ""
    cert: str = ""
    key: str = ""


class BuildOptions(msgspec.Struct, frozen=True):
    # The command's `--set`, to repeat in the commands that errors suggest.
    overrides: Sequence[str] = ()
    resume: bool = False
    cluster: Cluster | None = None
    # The relative paths to build although they exist.
    replacing: Collection[str] = ()
    # For a rebuild under a root of its own: no early cutoff, and no advice to `--resume`.
    is_rebuild: bool = False
    # Those of VARIATIONS that the script is to see.
    vary: Collection[str] = ()
