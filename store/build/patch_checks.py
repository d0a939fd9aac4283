"""Check a patch before GNU patch gets it, as that program skips whatever it cannot read."""

import codecs
import re

from derivations.errors import InputError

_HUNK = re.compile(rb"@@ -\d{1,9}(?:,(\d{1,9}))? \+\d{1,9}(?:,(\d{1,9}))? @@")
_CONTEXT_HUNK = b"*" * 15
_CONTEXT_RANGE = re.compile(rb"(\*\*\*|---) (\d{1,9})(?:,(\d{1,9}))? (\*\*\*\*|----)")
_GIT_CHANGE = (
    *(b"old mode ", b"new mode ", b"deleted file mode ", b"new file mode "),
    *(b"copy from ", b"copy to ", b"rename from ", b"rename to "),
)
_GIT_REMARK = (b"index ", b"similarity index ", b"dissimilarity index ")
_BINARY = re.compile(rb"GIT binary patch|(Binary files|Files) .* and .* differ\s*$")
# What starts the description of a further commit in the same file.
_NEXT_COMMIT = re.compile(rb"(From|commit) [0-9a-f]{40}|(From|Subject|Description): ")
_CHANGE = (b"+", b"-")
_BLANK = (b"\n", b"\r\n")


def checked_patch(data: bytes, path: str) -> bytes:
    """Return the patch `data` with all but its unified or context diffs blanked.

    Raises InputError, naming `path` and the line, if any part of a change would be skipped.
    """
    return _Reader(data.removeprefix(codecs.BOM_UTF8), path).read()


class _Reader:
    def __init__(self, data: bytes, path: str) -> None:
        self._lines = re.findall(rb"[^\n]*\n|[^\n]+", data)
        self._path = path
        self._at = 0

    def read(self) -> bytes:
        found = after_hunk = False
        while line := self._line():
            if line.startswith(b"diff --git "):
                self._git_file()
            elif self._starts(b"--- ", b"+++ "):
                self._choose_name()
                self._unified_file()
            elif self._starts(b"*** ", b"--- ", _CONTEXT_HUNK):
                self._context_file()
            else:
                after_hunk = self._skip_text(after_hunk)
                continue
            found = after_hunk = True
        if not found:
            raise InputError(
                "bad-patch",
                f"{self._path}:1: the patch holds no change in the form of `diff -u` or `diff -c`",
                "make it again with `diff -u` or `git diff`, or take it out of the recipe",
            )
        return b"".join(self._lines)

    def _skip_text(self, after_hunk: bool) -> bool:
        """Blank one line of a patch's description.

        Returns whether a stray + or - on the next line would be a change that GNU patch skips.
        """
        line = self._line()
        if _BINARY.match(line):
            raise self._refuse("a binary file cannot be patched", "give that file as a source")
        if line.startswith((b"@@ -", b"diff --cc ")) or _CONTEXT_RANGE.match(line):
            raise self._refuse("this hunk does not follow a file's header or another hunk")
        is_signature = line.rstrip() == b"--" and self._line(1)[:1].isalnum()
        if after_hunk and line.startswith((*_CHANGE, b"! ")) and not is_signature:
            raise self._refuse("this line is outside any hunk: the hunk above counts too few lines")
        # GNU patch would apply an indented diff that the description only quotes.
        self._lines[self._at] = b"\n"
        self._at += 1
        return after_hunk and not (is_signature or _NEXT_COMMIT.match(line))

    def _git_file(self) -> None:
        self._at += 1
        header = []
        while self._line().startswith(_GIT_CHANGE + _GIT_REMARK):
            header.append(self._line())
            self._at += 1
        if self._starts(b"--- ", b"+++ "):
            names = {self._name(0), self._name(1)} - {b"/dev/null"}
            is_move = any(line.startswith((b"rename ", b"copy ")) for line in header)
            if len({name.partition(b"/")[2] for name in names}) > 1 and not is_move:
                raise self._refuse("the header names two files, but is no rename or copy")
            self._unified_file()
        elif not _BINARY.match(self._line()) and not _is_whole_change(header):
            raise self._refuse("the header above is followed by no change")

    def _choose_name(self) -> None:
        """Where a header names two files, make GNU patch choose the one that git would."""
        old, new = self._name(0), self._name(1)
        if b"/dev/null" in (old, new):
            return
        old_path, new_path = old.partition(b"/")[2], new.partition(b"/")[2]
        if old_path and new_path and old_path != new_path:
            offset, other, chosen = (
                (1, new, old) if new_path.startswith(old_path) else (0, old, new)
            )
            self._lines[self._at + offset] = self._line(offset).replace(other, chosen, 1)

    def _unified_file(self) -> None:
        self._at += 2
        if not self._line().startswith(b"@@"):
            raise self._refuse("the header above is followed by no hunk")
        while self._line().startswith(b"@@"):
            if not (counts := _HUNK.match(self._line())):
                raise self._refuse("this is no valid start of a hunk")
            old, new = (int(count or 1) for count in counts.groups())
            # GNU patch removes a file only for this spelling of an empty result.
            self._lines[self._at] = re.sub(rb"^(@@ -1(,\d+)?) \+1,0 ", rb"\1 +0,0 ", self._line())
            start = self._at = self._at + 1
            while old or new:
                # Editors strip the one space of an empty line of context.
                mark = b" " if self._line() in _BLANK else self._line()[:1]
                old, new = old - (mark in (b" ", b"-")), new - (mark in (b" ", b"+"))
                if mark not in (b" ", *_CHANGE) or min(old, new) < 0:
                    raise self._refuse(f"the hunk of line {start} has other lines than it counts")
                self._take_hunk_line()

    def _context_file(self) -> None:
        self._at += 2
        while self._line().startswith(_CONTEXT_HUNK):
            self._at += 1
            for marks in ((b"  ", b"! ", b"- "), (b"  ", b"! ", b"+ ")):
                if not (lines := _CONTEXT_RANGE.match(self._line())):
                    raise self._refuse("the hunk above has other lines than it counts")
                self._at += 1
                # A side with no change is left out.
                if self._line().startswith((*marks, *_BLANK)):
                    for _ in range(int(lines[2]), int(lines[3] or lines[2]) + 1):
                        if not self._line().startswith((*marks, *_BLANK)):
                            raise self._refuse("this hunk has other lines than it counts")
                        self._take_hunk_line()

    def _take_hunk_line(self) -> None:
        if not self._line().endswith(b"\n"):
            raise self._refuse("the patch ends inside this line", "if it is whole, add a newline")
        self._at += 1 + self._line(1).startswith(b"\\ ")

    def _line(self, offset: int = 0) -> bytes:
        return self._lines[self._at + offset] if self._at + offset < len(self._lines) else b""

    def _starts(self, *starts: bytes) -> bool:
        return all(self._line(offset).startswith(start) for offset, start in enumerate(starts))

    def _name(self, offset: int) -> bytes:
        text = self._line(offset)[4:].strip()
        return text.partition(b"\t")[0] if b"\t" in text else text.partition(b" ")[0]

    def _refuse(
        self, problem: str, hint: str = "make the patch again with `diff -u` or `git diff`"
    ) -> InputError:
        line = min(self._at + 1, len(self._lines))
        return InputError("bad-patch", f"{self._path}:{line}: {problem}", hint)


def _is_whole_change(header: list[bytes]) -> bool:
    """Whether a git header needs no hunk: it moves a file, sets a mode, or its file is empty."""
    for line in header:
        # 0000000 stands for no file. The others start the SHA-1 and SHA-256 names of no bytes.
        if line.startswith(b"index ") and not re.match(
            rb"index ((0{4}|e69d|473a)\w*(\.\.|\s)){2}", line
        ):
            return False
    return any(line.startswith(_GIT_CHANGE) for line in header)
