"""Point other keys' records at content that a push has sent again."""

import re

from store.cache.errors import unless_damaged
from store.cache.format.packing import Packer
from store.cache.format.records import (
    Body,
    Kind,
    body_of,
    content_of,
    layouts_of,
    read_envelope,
    write_moved,
)
from store.cache.transports.transport import Writable


def mend_others(cache: Writable, packer: Packer, kind: Kind, subject: str, whole: Body) -> None:
    """Give the layouts of `whole` to each record of `subject` that has lost that same content."""
    files = [f for f in cache.sizes(f"{kind}/{subject}") if re.fullmatch(r"[0-9a-f]{32}\.json", f)]
    for name in (f"{kind}/{subject}/{file}" for file in files if len(files) > 1):
        with unless_damaged():
            if signed := read_envelope(cache, name):
                other = body_of(signed, type(whole), name)
                if content_of(other) == content_of(whole) and not packer.holds(*layouts_of(other)):
                    write_moved(cache, name, signed, layouts_of(whole))
