"""Change an import's files as the catalogue's facts about its registry ask."""

import glob
import os

from derivations.recipes.platforms import ImportFacts
from store.base import disk
from store.base.untrusted_directories import make_directories
from store.objects.embedded_prefixes import TEXT_PREFIX

# Holds one line, the path at which the import's TLS library seeks the trusted authorities. A
# launcher reads it to learn whether they are there. It is a site where that path is one.
_CERTIFICATES_NOTE = "etc/store/certificates"


def adjust_files(out: str, facts: ImportFacts) -> None:
    """Apply `replace`, `joined` and `certificates` to the import that lies in `out`."""
    for rule in facts.replace:
        old, new = f"{rule.old}\0".encode(), f"{rule.new}\0".encode()
        for file in _matches(out, rule.files):
            disk.write_new(file, disk.read_bytes(file).replace(old, new), os.stat(file).st_mode)
    for name, pattern in facts.joined.items():
        if files := _matches(out, pattern):
            _write(out, name, b"".join(disk.read_bytes(f).rstrip(b"\n") + b"\n" for f in files))
    for pattern, place in facts.certificates.items():
        if _matches(out, pattern):
            _write(out, _CERTIFICATES_NOTE, f"{place}\n".encode().replace(b"$prefix", TEXT_PREFIX))


def _matches(out: str, pattern: str) -> list[str]:
    """Return the regular files that match, but none that is reached through a link."""
    top = os.path.realpath(out)
    files = (f"{top}/{name}" for name in sorted(glob.glob(pattern, root_dir=top)))
    return [file for file in files if os.path.realpath(file) == file and os.path.isfile(file)]


def _write(out: str, name: str, data: bytes) -> None:
    directory, base = os.path.split(name)
    disk.write_new(f"{make_directories(out, directory)}/{base}", data)
