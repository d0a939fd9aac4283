"""Tell the addresses of Debian's main archive from those of its security archive."""

import re
from collections.abc import Sequence

import msgspec

from derivations.url_parsing import Address, Secret

# A snapshot's address ends with its time, as in /archive/debian/20260101T000000Z.
_SNAPSHOT = r"/\d{8}(?:T\d{6}Z)?"
_LAST_NAME = re.compile(rf"/(debian(?:-security)?)(?=(?:{_SNAPSHOT})?$)")
_SECURITY = "debian-security"


def main_archives(addresses: Sequence[Address]) -> list[Address]:
    return [address for address in addresses if _archive_name(address) != _SECURITY]


def security_archives(addresses: Sequence[Address]) -> list[Address]:
    """Return those of `addresses` that are of the security archive, then those beside a mirror."""
    listed = [address for address in addresses if _archive_name(address) == _SECURITY]
    beside = [
        msgspec.structs.replace(
            mirror, path=Secret(_LAST_NAME.sub(f"/{_SECURITY}", mirror.path.reveal()))
        )
        for mirror in addresses
        if _archive_name(mirror) == "debian"
    ]
    return list(dict.fromkeys(listed + beside))


def is_snapshot(address: Address) -> bool:
    return bool(re.search(f"{_SNAPSHOT}$", address.path.reveal()))


def _archive_name(address: Address) -> str:
    return found[1] if (found := _LAST_NAME.search(address.path.reveal())) else ""
