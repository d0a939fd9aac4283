#!/usr/bin/python3
"""slim-gpu PREFIX TARGET...: keep only these AMD GPUs' code in PREFIX, in all their xnack forms.

Files that are named for another GPU go. A library's code bundles are packed anew, and the room
that this frees is cut out of the file. No address changes, so its host code stays as it is.
"""

import hashlib
import mmap
import re
import struct
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

# MIOpen adds the number of compute units with no separator, as in gfx942e4.
TARGET = re.compile(r"gfx(?:\d+(?:-\d)?-generic|1\d\d[0-9a-f]|[6-9]\d[0-9a-f])")
PLAIN, COMPRESSED = b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"
# By version: magic, version, method, whole size, size of the plain bundle, start of its MD5.
COMPRESSED_HEADERS = {2: struct.Struct("<4sHHII8s"), 3: struct.Struct("<4sHHQQ8s")}
ZSTD, ALIGNMENT = 1, 4096
# What registers a bundle with the HIP runtime: magic, version, the bundle's address, padding.
WRAPPER_SIZE, WRAPPER_POINTER = 24, 8
PT_LOAD, PT_NOTE, R_X86_64_64, R_X86_64_RELATIVE = 1, 4, 1, 8

Header = namedtuple("Header", "start phoff shoff flags size phsize phnum shsize shnum names")
Segment = namedtuple("Segment", "type flags offset address physical size memory alignment")
Section = namedtuple("Section", "name type flags address offset size link info alignment entry")
LAYOUTS = {Header: "<32sQQIHHHHHH", Segment: "<IIQQQQQQ", Section: "<IIQQQQIIQQ"}


def is_wanted(name, targets):
    named = TARGET.findall(name)
    return not named or not targets.isdisjoint(named)


def aligned(size, alignment=ALIGNMENT):
    return size + -size % alignment


def zstd(data, *options):
    done = subprocess.run(["zstd", "-cq", *options], input=data, stdout=subprocess.PIPE, check=True)
    return done.stdout


def entries_of(data, start=0):
    """The name, start and end of each entry of a plain bundle."""
    if data[start : start + len(PLAIN)] != PLAIN:
        raise ValueError("a code bundle is of an unknown kind")
    at = start + len(PLAIN) + 8
    for _ in range(int.from_bytes(data[at - 8 : at], "little")):
        offset, size, length = struct.unpack_from("<QQQ", data, at)
        at += 24 + length
        yield data[at - length : at], start + offset, start + offset + size


def slim_plain(data, start, targets):
    kept = [entry for entry in entries_of(data, start) if is_wanted(entry[0].decode(), targets)]
    head = bytearray(PLAIN + struct.pack("<Q", len(kept)))
    bundle = bytearray(len(head) + sum(24 + len(name) for name, _, _ in kept))
    for name, first, end in kept:
        bundle += bytes(-len(bundle) % ALIGNMENT)
        head += struct.pack("<QQQ", len(bundle), end - first, len(name)) + name
        bundle += data[first:end]
    bundle[: len(head)] = head
    return bundle


def slim_bundle(data, start, targets):
    if data[start : start + 4] != COMPRESSED:
        return slim_plain(data, start, targets)
    version, method = struct.unpack_from("<HH", data, start + 4)
    if version not in COMPRESSED_HEADERS or method != ZSTD:
        raise ValueError(f"a compressed code bundle has version {version} and method {method}")
    header = COMPRESSED_HEADERS[version]
    old = data[start : start + header.unpack_from(data, start)[3]]
    plain = slim_plain(zstd(old[header.size :], "-d", "--long=31"), 0, targets)
    packed = zstd(plain, "-7", "--long=27", "--no-check", f"--stream-size={len(plain)}")
    sizes, digest = (header.size + len(packed), len(plain)), hashlib.md5(plain).digest()[:8]
    return min(old, header.pack(COMPRESSED, version, method, *sizes, digest) + packed, key=len)


def read_table(data, kind, offset, count):
    layout = struct.Struct(LAYOUTS[kind])
    return [kind(*layout.unpack_from(data, offset + n * layout.size)) for n in range(count)]


def table_bytes(rows):
    return b"".join(struct.pack(LAYOUTS[type(row)], *row) for row in rows)


def pointers_of(data, sections):
    """For each bundle's address, the places in the file that hold it."""
    wrappers, relocations = sections[b".hipFatBinSegment"], sections[b".rela.dyn"]
    fields = range(wrappers.address + WRAPPER_POINTER, wrappers.address + wrappers.size)
    unseen, places = set(fields[::WRAPPER_SIZE]), {}
    for at in range(relocations.offset, relocations.offset + relocations.size, 24):
        field, kind, symbol, address = struct.unpack_from("<QIIq", data, at)
        if field in unseen and kind == R_X86_64_RELATIVE:
            unseen.remove(field)
            in_place = field - wrappers.address + wrappers.offset
            places.setdefault(address, []).extend([at + 16, in_place])
        elif field in unseen and kind == R_X86_64_64 and not address:
            # Code that was linked with -fgpu-rdc names its one bundle by symbols.
            value = sections[b".dynsym"].offset + 24 * symbol + 8
            unseen.remove(field)
            places.setdefault(struct.unpack_from("<Q", data, value)[0], []).append(value)
    if unseen or 0 in places:
        raise ValueError("a code bundle's address is relocated in an unknown way")
    return places


def without(segments, start, end):
    """Split the segment that holds these bytes of the file. The new one takes the note's place."""
    if not (notes := [segment for segment in segments if segment.type == PT_NOTE]):
        raise ValueError("it has no program header to spare")
    for segment in segments:
        skipped = end - segment.offset
        if segment.type == PT_LOAD and segment.offset <= start and skipped <= segment.size:
            yield segment._replace(size=start - segment.offset, memory=start - segment.offset)
            rest = (value + skipped for value in (segment.address, segment.physical))
            sizes = (value - skipped for value in (segment.size, segment.memory))
            yield Segment(PT_LOAD, segment.flags, start, *rest, *sizes, segment.alignment)
        elif segment is not notes[-1]:
            yield segment._replace(offset=moved(segment.offset, start, end))


def moved(offset, start, end):
    return offset - (end - start) if offset >= end else offset


def slim_library(data, targets):
    """The new bytes of an ELF file, or None if there is nothing to gain."""
    (header,) = read_table(data, Header, 0, 1)
    segments = read_table(data, Segment, header.phoff, header.phnum)
    table = read_table(data, Section, header.shoff, header.shnum)
    names = [table[header.names].offset + section.name for section in table]
    sections = {data[at : data.find(b"\0", at)]: s for at, s in zip(names, table, strict=True)}
    if not (code := sections.get(b".hip_fatbin")):
        return None
    packed, patches = bytearray(), {}
    for address, places in sorted(pointers_of(data, sections).items()):
        packed += bytes(-len(packed) % ALIGNMENT)
        patches |= dict.fromkeys(places, struct.pack("<q", code.address + len(packed)))
        packed += slim_bundle(data, address - code.address + code.offset, targets)
    page = max(segment.alignment for segment in segments if segment.type == PT_LOAD)
    start, end = aligned(code.offset + len(packed) + 1, page), code.offset + code.size
    if len(packed) > code.size:
        return None
    end = max(end - end % page, start := min(start, end))
    new = bytearray(data[: code.offset]) + packed.ljust(start - code.offset, b"\0") + data[end:]
    if end > start:
        segments = list(without(segments, start, end))
    table[table.index(code)] = code._replace(size=len(packed))
    table = [section._replace(offset=moved(section.offset, start, end)) for section in table]
    patches[0] = table_bytes([header._replace(shoff=moved(header.shoff, start, end))])
    patches |= {header.phoff: table_bytes(segments), header.shoff: table_bytes(table)}
    for place, patch in patches.items():
        at = moved(place, start, end)
        new[at : at + len(patch)] = patch
    return new


def main(prefix, targets):
    files = [f for top in ("lib", "share") for f in (prefix / top).rglob("*") if not f.is_dir()]
    wanted = {file for file in files if is_wanted(str(file.relative_to(prefix)), targets)}
    # One GPU's database may be a link to another's.
    for link in (pending := list(wanted)):
        target = link.with_name(link.readlink().name) if link.is_symlink() else link
        if target not in wanted:
            wanted.add(target)
            pending.append(target)
    for file in files:
        if file not in wanted:
            file.unlink()
        elif ".so" in file.name and not file.is_symlink():
            with file.open("rb") as stream:
                # The kernels' own files are ELF too, for another machine than x86-64.
                if not re.match(rb"\x7fELF\x02\x01.{12}\x3e\0", stream.read(20), re.DOTALL):
                    continue
                with mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as data:
                    try:
                        new = slim_library(data, targets)
                    except (ValueError, KeyError) as error:
                        sys.exit(f"slim-gpu: {file.name}: {error}; set gpu.slim = false for it")
            if new:
                file.write_bytes(new)


if __name__ == "__main__":
    main(Path(sys.argv[1]), set(sys.argv[2:]))
