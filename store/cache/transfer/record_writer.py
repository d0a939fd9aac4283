"""Sign and write the metadata files (records) of one push to a binary cache."""

import re
from typing import TypeVar

from store.cache.errors import unless_damaged
from store.cache.format.signed_records import (
    Body,
    read_envelope,
    read_own,
    write_envelope,
    write_signed,
)
from store.cache.format.signing_keys import SigningKey
from store.cache.format.write_packs import Packer
from store.cache.transports.base_class_and_directory import Writable

_B = TypeVar("_B", bound=Body)


class RecordWriter:
    """Writes metadata to a binary cache, signed with `key`.

    `packer` uploads the files' contents.
    """

    def __init__(self, cache: Writable, packer: Packer, key: SigningKey) -> None:
        self.cache, self.packer, self.key = cache, packer, key

    def existing(self, body: type[_B], subject: str) -> tuple[_B | None, bool]:
        """Return what our key has already signed in the cache about a path or source, `subject`.

        Also returns whether all its content is still there. A damaged record counts as absent.
        """
        with unless_damaged():
            if record := read_own(self.cache, body, subject, self.key):
                return record, self.packer.holds(record)
        return None, False

    def write(self, subject: str, record: Body) -> None:
        write_signed(self.cache, subject, record, self.key)
        self.repair_others(subject, record)

    def repair_others(self, subject: str, whole: Body) -> None:
        """Repair other keys' cache records of the path or source `subject`, if their data is lost.

        They are pointed at the content of `whole`, an intact record of the same bytes.
        """
        directory = f"{whole.KIND}/{subject}"
        files = [f for f in self.cache.sizes(directory) if re.fullmatch(r"[0-9a-f]{32}\.json", f)]
        if len(files) < 2:
            return
        for file in files:
            with unless_damaged():
                if signed := read_envelope(self.cache, name := f"{directory}/{file}"):
                    other = signed.decode_body(type(whole), name)
                    if other.has_content_of(whole) and not self.packer.holds(other):
                        write_envelope(self.cache, name, signed, whole.layouts)
