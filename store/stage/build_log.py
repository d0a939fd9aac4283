"""Read a build's log to find its progress, and the lines that explain its failure."""

import itertools
import os
import re
import signal
from collections import deque
from collections.abc import Iterator

import msgspec

from derivations.derivation import Step
from store.errors import StoreError

_PROGRESS = re.compile(r"^\[ *((\d{1,9})(?:/(\d{1,9})|%))\]", re.MULTILINE)
_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_SHOWN_LINES = 18
_WIDTH = 300
# A quick filter, so that the other patterns run on few lines.
_WORTH_A_LOOK = re.compile(
    r"rror|ERROR|FAILED|Traceback|undefined|multiple def|cannot find|not found|No such|No rule"
    r"|No space|denied|Configuring done|config\.status"
)
_CERTAIN = re.compile(
    r"^\S.*?(:\d+|\(\d+\)): (fatal |catastrophic )?[Ee]rror\b|^CMake Error|^configure: error"
    r"|undefined reference to|multiple definition of|\bld[.\w-]*: (cannot find|error)"
    r"|^(cc1\w*|gcc|g\+\+|cc|c\+\+): (fatal )?error: (?!Killed)|No space left on device"
)
_LIKELY = re.compile(
    r"\b(error|ERROR)( ?:|\])|command not found|No such file or directory|No rule to make"
    r"|Permission denied"
)
# What comes before one of these did not stop the build.
_FORGIVEN = re.compile(r"Error \d+ \(ignored\)$|^-- Configuring done|^config\.status: creating")
# A compiler, make or ninja says so, wherever other jobs' output has pushed it.
_TOOL_KILLED = (
    r"Killed signal terminated|unable to execute command: Killed|terminated with signal 9\b"
    r"|\*\*\* .*(Killed|Error 137)$|^FAILED: \[code=137\]|^virtual memory exhausted: "
    r"|^\S+: out of memory allocating \d|^LLVM ERROR: out of memory$"
)
# Tests print these too, and go on. They count only if the script or its build tool stops there.
_LAST_WORDS = (
    r"(\d Killed\b.*|^Killed|^MemoryError(: .*)?|: out of memory( \(.*\)|\.)?)$"
    r"(\s*\Z|\n(.*\n)?(\S*make\S*: \*\*\* |ninja: build stopped|collect2: ))"
)
_KILLED = re.compile(f"{_TOOL_KILLED}|{_LAST_WORDS}", re.MULTILINE)

_Line = tuple[int, str]


class BuildError(StoreError):
    """A command failed in the sandbox. `cause` is the line of its log that best says why."""

    cause = ""


class _Found(msgspec.Struct):
    """An error in a build log: the number of its line, and that line among its neighbours."""

    number: int
    lines: list[_Line]
    after: int


def progress_in(log_file: str, start: int = 0) -> tuple[str, float] | None:
    """Return the last progress count that ninja or make logged, as text and as a fraction."""
    if not (found := _PROGRESS.findall(_tail(log_file, start))):
        return None
    text, done, total = found[-1]
    return text, min(1, int(done) / max(1, int(total or 100)))


def failure(step: Step, what: str, status: int, log_file: str, start: int = 0) -> BuildError:
    """Return the error to raise when a command of the build `step` exits with `status`.

    `what` names the command, such as "build". Its output begins at byte `start` of `log_file`.
    """
    certain, cause, lines = find_cause(log_file, start)
    killed = _KILLED.search(_tail(log_file, start))
    if status == 128 + signal.SIGKILL or (killed and not certain):
        text = "had a process killed or refused memory, as happens when memory runs out"
        return _error(step, what, "out-of-memory", text, text, lines, log_file)
    text = f"failed with status {status}"
    error = _error(step, what, f"{what}-failed", text, cause or text, lines, log_file)
    if any(line.startswith("No tests were found") for line in lines):
        error.hint += (
            "\nif the recipe's args turn the tests off, as those from `store new` do, remove that "
            "argument; if the package has no tests, remove test = true"
        )
    return error


def stopped(step: Step, what: str, reason: str, text: str, log_file: str, start: int) -> BuildError:
    """Return the error to raise when we stop a build's command, as for passing a limit.

    `what` names the command, `reason` is the error's code, and `text` its message.
    """
    lines = [_shown(line) for line in _tail(log_file, start).splitlines()[-_SHOWN_LINES:]]
    return _error(step, what, reason, text, text, lines, log_file)


def find_cause(log_file: str, start: int = 0) -> tuple[bool, str, list[str]]:
    """Find the error in a log that made a build fail.

    Returns whether it is surely from a compiler, a linker or CMake, its line, and the lines to
    show: that error in its context, the start of the last run of errors, and the log's end.
    """
    recent: deque[_Line] = deque(maxlen=_SHOWN_LINES)
    first: dict[str, _Found] = {}
    last: _Found | None = None
    growing: list[_Found] = []
    ninja_failed = in_traceback = False
    last_error = -1000

    def here(before: int, after: int) -> _Found:
        growing.append(found := _Found(recent[-1][0], list(recent)[-1 - before :], after))
        return found

    for number, line in enumerate(_lines(log_file, start), 1):
        recent.append((number, line))
        for found in growing:
            found.lines.append((number, line))
        growing = [found for found in growing if number < found.number + found.after]
        if in_traceback and line[:1].strip():
            in_traceback = False
            # A parent only repeats that its child failed.
            if "CalledProcessError" not in line or not first:
                first["python"] = here(8, 1)
        elif not _WORTH_A_LOOK.search(line):
            continue
        elif line.startswith("Traceback (most recent call last)"):
            in_traceback = True
        elif not ninja_failed and (line.startswith("FAILED: ") or _FORGIVEN.search(line)):
            ninja_failed = line.startswith("FAILED: ")
            first, last = {"failed": here(0, 9)} if ninja_failed else {}, None
        elif _CERTAIN.search(line):
            if "certain" not in first:
                first["certain"] = here(3, 7)
            elif number - last_error > 50:
                last = here(0, 2)
            last_error = number
        elif _LIKELY.search(line) and (not ninja_failed or "likely" not in first):
            first["likely"] = here(3, 4)
    kinds = ("certain", "python", "likely", "failed")
    best = next((first[kind] for kind in kinds if kind in first), None)
    shown = dict(best.lines if best else ())
    if other := last or first.get("python"):
        shown |= {number: line for number, line in other.lines if 0 <= number - other.number < 3}
    room = _SHOWN_LINES - len(shown)
    shown |= dict(list(recent)[-room:])
    cause = shown[best.number] if best else recent[-1][1] if recent else ""
    return "certain" in first, _shown(cause), _with_gaps(sorted(shown.items()))


def _with_gaps(lines: list[_Line]) -> list[str]:
    texts = []
    for (before, _), (number, line) in itertools.pairwise([(0, ""), *lines]):
        if number != before + 1:
            texts.append(f"... (line {number})")
        texts.append(_shown(line))
    return texts


def _error(
    step: Step, what: str, reason: str, text: str, cause: str, lines: list[str], log_file: str
) -> BuildError:
    quoted = "".join(f"\n  | {line}" for line in lines)
    error = BuildError(
        reason,
        f"the {what} of {step.name} ({step.recipe_path}) {text}{quoted}",
        f"the whole log is {log_file}",
    )
    error.cause = cause
    return error


def _shown(line: str) -> str:
    """Prepare a log line for display: drop control codes, and cut the middle out if it is long."""
    line = _CONTROL.sub("", line)
    return line if len(line) <= _WIDTH else f"{line[: _WIDTH - 100]} ... {line[-95:]}"


def _lines(log_file: str, start: int) -> Iterator[str]:
    with open(log_file, "rb") as file:
        file.seek(start)
        while data := file.readline(1 << 16):
            line = data.decode(errors="replace").rstrip()
            yield _shown(line) if len(line) > 2000 else _CONTROL.sub("", line)


def _tail(log_file: str, start: int) -> str:
    with open(log_file, "rb") as file:
        file.seek(max(start, file.seek(0, os.SEEK_END) - (1 << 16)))
        return file.read().decode(errors="replace")
