"""What unpacking tells about a package, beside its files."""

import msgspec


class Unpacked(msgspec.Struct, frozen=True):
    name: str
    version: str = ""
    build_number: int = 0
    # The names of the packages whose install scripts must run before its own.
    depends: tuple[str, ...] = ()
    # Debian's maintainer scripts and triggers, by name.
    scripts: dict[str, str] = {}
    # The files of a Debian package's `bin`.
    programs: tuple[str, ...] = ()
    # What it holds for a running system, and we leave out.
    dropped: tuple[str, ...] = ()
