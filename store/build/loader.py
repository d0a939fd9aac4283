"""The sandbox's /etc/ld.so.cache, on a platform whose programs use the host's glibc.

glibc itself opens libgcc_s for pthread_exit, pthread_cancel and backtrace, and a program's RUNPATH
does not count for that. Every host has one; the sandbox's is in /usr/lib, where el8 does not look.
"""

import struct

_NAME = b"libgcc_s.so.1"
# Magic and version, entries, size of the strings.
_HEADER = struct.Struct("<20sII20x")
# Kind, and the offsets in the file of the name and of the path.
_ENTRY = struct.Struct("<iII12x")
_LIBC6_X86_64 = 0x303


def loader_cache() -> bytes:
    strings = b"%s\0/usr/lib/%s\0" % (_NAME, _NAME)
    start = _HEADER.size + _ENTRY.size
    header = _HEADER.pack(b"glibc-ld.so.cache1.1", 1, len(strings))
    return header + _ENTRY.pack(_LIBC6_X86_64, start, start + len(_NAME) + 1) + strings
