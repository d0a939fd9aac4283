"""Find why two ELF files differ, by comparing their symbols and sections."""

import io
import re
import struct
from typing import Any, NamedTuple

from elftools.elf.elffile import ELFFile

from store.audit.causes.kinds_of_cause import (
    Data,
    Finding,
    Inspect,
    best,
    first_difference,
    inside,
    is_reason,
    shown,
)
from store.audit.causes.text_differences import by_unique_name, compare_line

_GPU_MACHINES = ("EM_AMDGPU", "EM_CUDA")
_GPU_SECTIONS = re.compile(r"\.hip_fatbin|\.nv_fatbin|__nv_relfatbin|\.llvm\.offloading|__CLANG_OF")
_BUILD_ID = ".note.gnu.build-id"
# These sections change whenever another does, so they seldom show the cause.
_DERIVED = re.compile(
    r"\.(symtab|strtab|dynsym|dynstr|shstrtab|hash|gnu\.hash|gnu\.version|gnu_debuglink"
    r"|dynamic|eh_frame|rela?\.|got|plt|note\.gnu\.build-id)"
)
_SYMBOL = struct.Struct("<IBxHQQ")
_MOST_SECTIONS = 24


class _Symbol(NamedTuple):
    section: int
    value: int
    size: int


def compare_elf(old: Data, new: Data, inspect: Inspect) -> list[Finding]:
    before: Any = ELFFile(io.BytesIO(old) if isinstance(old, bytes) else old)  # type: ignore[arg-type]
    after: Any = ELFFile(io.BytesIO(new) if isinstance(new, bytes) else new)  # type: ignore[arg-type]
    ours, theirs = _sections(before), _sections(after)
    names = [n for n in {**ours, **theirs} if _stored(ours.get(n)) != _stored(theirs.get(n))]
    own = [name for name in names if not _DERIVED.match(name)]
    # Only so many sections are examined. Data goes first, as causes show up in strings.
    own.sort(key=lambda name: name.startswith(".text"))
    symbols = _symbols(before)
    findings = _compare_symbols(symbols, _symbols(after))
    for name in own[:_MOST_SECTIONS]:
        findings += _compare_section(name, ours.get(name), theirs.get(name), symbols, inspect)
    if not findings and _BUILD_ID in ours and _BUILD_ID in theirs and _BUILD_ID in names:
        # After the note's sizes, type and owner.
        ids = (sections[_BUILD_ID][1].data()[16:].hex() for sections in (ours, theirs))
        findings = [Finding(("build-id",), (f"section {_BUILD_ID}",), *ids)]
        names = [name for name in names if name not in (_BUILD_ID, ".gnu_debuglink")]
    if not any(map(is_reason, findings)):
        for name in (name for name in names if name not in own and name != _BUILD_ID):
            more = _compare_section(name, ours.get(name), theirs.get(name), {}, inspect)
            findings += filter(is_reason, more) if own else more
    findings = best(findings)
    return inside("gpu-code", "", findings) if before["e_machine"] in _GPU_MACHINES else findings


def _sections(elf: Any) -> dict[str, tuple[int, Any]]:
    """Return each section with its index, by name. An object file may repeat a name."""
    return by_unique_name((s.name, (index, s)) for index, s in enumerate(elf.iter_sections()))


def _stored(numbered: tuple[int, Any] | None) -> bytes | None:
    if numbered is None:
        return None
    section = numbered[1]
    return b"%d" % section["sh_size"] if section["sh_type"] == "SHT_NOBITS" else section.data()


def _symbols(elf: Any) -> dict[bytes, _Symbol]:
    """Return the symbols by name. pyelftools would take minutes for a large library."""
    if elf.elfclass != 64 or not elf.little_endian:
        return {}
    found = {}
    for table in elf.iter_sections():
        if table["sh_type"] in ("SHT_SYMTAB", "SHT_DYNSYM"):
            names = elf.get_section(table["sh_link"]).data()
            for start, _, section, value, size in _SYMBOL.iter_unpack(table.data()):
                if name := names[start : names.find(b"\0", start)]:
                    found[name] = _Symbol(section, value, size)
    return found


def _compare_symbols(old: dict[bytes, _Symbol], new: dict[bytes, _Symbol]) -> list[Finding]:
    gone, come = sorted(old.keys() - new.keys()), sorted(new.keys() - old.keys())
    findings = []
    for before, after in list(zip(gone, come, strict=False))[:50]:
        reasons = [
            Finding(f.causes, (), shown(before), shown(after)) for f in compare_line(before, after)
        ]
        findings += inside("elf-symbol", f"symbol {shown(before)}", reasons[:1])
    for name in gone[len(come) :][:4]:
        findings.append(Finding(("elf-symbol",), (f"symbol {shown(name)}",), "there", "absent"))
    for name in come[len(gone) :][:4]:
        findings.append(Finding(("elf-symbol",), (f"symbol {shown(name)}",), "absent", "there"))
    if not findings:
        for before, after in zip(_placed(old), _placed(new), strict=False):
            if before != after:
                where = (f"symbol {shown(before)}",)
                return [Finding(("elf-symbol", "order"), where, shown(before), shown(after))]
    return findings


def _placed(symbols: dict[bytes, _Symbol]) -> list[bytes]:
    return [name for _, name in sorted((s, name) for name, s in symbols.items() if s.size)]


def _compare_section(
    name: str,
    old: tuple[int, Any] | None,
    new: tuple[int, Any] | None,
    symbols: dict[bytes, _Symbol],
    inspect: Inspect,
) -> list[Finding]:
    if old is None or new is None:
        states = ("there" if side else "absent" for side in (old, new))
        return [Finding(("elf-section",), (f"section {name}",), *states)]
    before, after = _stored(old) or b"", _stored(new) or b""
    findings = inspect(name, before, after)
    if _GPU_SECTIONS.match(name):
        return inside("gpu-code", f"section {name}", findings)
    address = old[1]["sh_addr"] + first_difference(before, after)
    for symbol, (section, value, size) in symbols.items():
        if section == old[0] and value <= address < value + size:
            findings[:1] = inside(None, f"symbol {shown(symbol)}", findings[:1])
            break
    return inside("elf-section", f"section {name}", findings)
