"""Find /usr paths in Debian's files that would lead to the host, and not to our own packages.

A text file is rewritten to name our copy. A binary file has no room for that.
"""

import mmap
import posixpath
import re
from collections.abc import Callable, Iterator

from store.base import disk
from store.objects.embedded_prefixes import TEXT_PREFIX, Content, sandbox_prefix

_PATH = re.compile(rb"/usr/((?:share|lib|libexec|bin|sbin|games)/[\w.+/-]+)")
_WORD = re.compile(rb"[\w.})/]")
_COMMENT = re.compile(rb"[ \t]*#( |$)")
# Documents, files that only builds read, where /usr is the prefix, and files for the system.
_UNREAD = re.compile(
    r"""(include|src|etc/(cron|init|apparmor|skel)[^/]*
        |lib/(gcc|systemd|udev|tmpfiles.d|binfmt.d|mime|valgrind|python3\.\d+)
        |share/(doc|doc-base|man|info|lintian|bug|menu|applications|locale|binfmts|gdb|emacs
            |bash-completion|zsh|python3|pkgconfig|cmake[^/]*))/
    |s?bin/(dh_|py3clean|py3compile|update-)
    |.*(\.(h|hpp|cmake|pc|la|a|o|bc|co|hsaco|mgc)|/__config__\.py)$""",
    re.VERBOSE,
)
# Directories that all packages share, and those that a program works as well without.
_HARMLESS = re.compile(
    r"[^/]*|include/.*|lib/(\w+-linux-gnu|debug|python3|python3/dist-packages)|share/misc"
    r"|share/(locale|doc|man|info|common-licenses|bash-completion)(/.*)?"
)


def redirect_host_paths(
    out: str, holder_of: Callable[[str], str | None], is_skipped: Callable[[str], bool]
) -> dict[str, list[str]]:
    """Rewrite /usr paths in the text files below `out`, to name the packages that have them.

    Returns each path that could not be rewritten, with the files that name it. `holder_of` gives
    the package that has a path: '' for `out` itself, None if there is none.
    """
    left: dict[str, list[str]] = {}
    for entry in disk.walk(out):
        name = entry.path[len(out) + 1 :]
        is_wanted = entry.is_file(follow_symlinks=False) and entry.stat().st_size
        if not is_wanted or _UNREAD.match(name) or is_skipped(name):
            continue
        with (
            open(entry.path, "rb") as file,
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data,
        ):
            if not (found := list(_held_paths(data, holder_of))):
                continue
            text = data[:] if data.find(b"\0", 0) < 0 else b""
        # A linker script, which only builds read.
        if text and name.endswith(".so"):
            continue
        for at, path, holder in reversed(found):
            if text and _COMMENT.match(text, text.rfind(b"\n", 0, at) + 1):
                continue
            # A program needs the closure's loader, which it gets only when it is found on PATH.
            if text and not path.startswith(("bin/", "sbin/")):
                prefix = sandbox_prefix(holder).encode() if holder else TEXT_PREFIX
                text = text[:at] + prefix + text[at + len("/usr") :]
            elif path != name:
                left.setdefault(path, []).append(name)
        if text:
            disk.write_new(entry.path, text, entry.stat().st_mode)
    return left


def _held_paths(
    data: Content, holder_of: Callable[[str], str | None]
) -> Iterator[tuple[int, str, str]]:
    """Yield the offset, path and package of each /usr path in `data` that our packages have.

    If they have only a directory above the path, that directory is yielded.
    """
    # Sealing sees to a script's first line.
    at = data.find(b"\n", 0) if data[:2] == b"#!" else -1
    while (at := data.find(b"/usr/", at + 1)) >= 0:
        if (found := _PATH.match(data, at)) and not (at and _WORD.match(data, at - 1)):
            path = posixpath.normpath(found[1].decode())
            while not _HARMLESS.fullmatch(path):
                if (holder := holder_of(path)) is not None:
                    yield at, path, holder
                    break
                path = posixpath.dirname(path)
