"""Remember for which versions a download was fetched.

The cache finds a file by its checksum alone. So a recipe that gets a new version and keeps its
checksum would be built from the old version's file.
"""

import os

from blake3 import blake3

from store.base import disk


class KnownVersions:
    """The record `versions/<sha256>` in a download cache: a word a line."""

    def __init__(self, downloads: str, sha256: str, version: str, address: str) -> None:
        self._file = f"{downloads}/versions/{sha256}"
        # Only a digest, as an address may hold a token.
        self._words = {version, blake3(os.fsencode(address)).hexdigest()}
        known = disk.read_bytes(self._file) if os.path.exists(self._file) else b""
        self._known = set(os.fsdecode(known).split())

    @property
    def are_others(self) -> bool:
        """Whether the file is known, but neither for this version nor from this address."""
        return bool(self._known) and not self._known & self._words

    def add(self) -> None:
        if not self._words <= self._known:
            os.makedirs(os.path.dirname(self._file), exist_ok=True)
            text = "".join(f"{word}\n" for word in sorted(self._known | self._words))
            disk.write_atomically(self._file, text.encode())
