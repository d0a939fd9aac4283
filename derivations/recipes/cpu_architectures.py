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
    # Values of a compiler's `-march`. Every such processor runs the first, and each has all that
    # those before it have.
    levels: tuple[str, ...]
    # Other values of `-march` that give no more than the second level.
    old_models: tuple[str, ...]
    # A pattern for the common compiler flags that no other processor's compiler takes.
    own_flags: str

    @property
    def baseline(self) -> str:
        return self.levels[0]

    def below(self, march: str) -> tuple[str, ...]:
        """Return the values of `-march` that are known to give less than `march`."""
        count = self.levels.index(march) if march in self.levels else 1
        return (*self.levels[:count], *self.old_models) if count else ()


PROCESSORS: dict[ProcessorName, Processor] = {
    "x86_64": Processor(
        "amd64",
        62,
        4096,
        "/lib64/ld-linux-x86-64.so.2",
        0x303,
        ("x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"),
        ("k8", "nocona", "core2"),
        r"-march=x86-64.*|-m(no-)?(avx|ss+e|fma|bmi).*",
    ),
    "aarch64": Processor(
        "arm64",
        183,
        65536,
        "/lib/ld-linux-aarch64.so.1",
        0xA03,
        ("armv8-a",),
        (),
        r"-march=armv.*|-m(cpu|tune)=(cortex|neoverse).*",
    ),
}
