"""The processors that a platform can be for, and the facts about each."""

from typing import Literal

import msgspec

# As `uname -m`, wheels and GNU triplets write it.
ProcessorName = Literal["x86_64", "aarch64"]


class Processor(msgspec.Struct, frozen=True):
    # Its name in OCI images, and in the names of many packages and platforms.
    short_name: str
    elf_machine: int
    # The largest that a kernel may use.
    page_size: int
    # Where programs expect glibc's loader.
    loader: str
    # The kind of its libraries in ld.so.cache.
    loader_cache_kind: int
    # The value of a compiler's `-march` that every such processor runs.
    baseline: str


PROCESSORS: dict[ProcessorName, Processor] = {
    "x86_64": Processor("amd64", 62, 4096, "/lib64/ld-linux-x86-64.so.2", 0x303, "x86-64"),
    "aarch64": Processor("arm64", 183, 65536, "/lib/ld-linux-aarch64.so.1", 0xA03, "armv8-a"),
}
