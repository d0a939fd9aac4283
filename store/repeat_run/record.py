"""Record all that a `store run` reads, so that `replay` can tell whether it would do the same.

No list of inputs is kept by hand. Python's audit events show each file that is opened or listed,
and the few functions that raise no event are wrapped. A run that does anything else, such as
writing a file, starting a program or printing a warning, is not recorded.
"""

import contextlib
import marshal
import os
import stat
import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from store.base import disk
from store.repeat_run import replay
from store.repeat_run.read_host_state import answer, shell_output

_MOST_RECORDS = 64
_SECOND = 10**9
# Python reads and writes bytecode as it imports. The modules' sources are recorded instead.
_BYTECODE = "/__pycache__"
# Its other files are recorded as its modules are, by `stat`: one system call in place of three.
_OWN_PACKAGE = f"{os.path.dirname(os.path.dirname(__file__))}/"
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_EVENTS_WITH_EFFECTS = ("os.", "shutil.", "socket.", "subprocess.", "ctypes.", "fcntl.")
_is_paused = ContextVar("is_paused", default=False)


class _Recording:
    """The questions that this process has asked of its host, with their first answers."""

    def __init__(self) -> None:
        self.is_on = False
        self.file = self.key = ""
        self.began = 0
        self.answers: dict[tuple[str, str], object] = {}
        self.scripts: list[tuple[bytes, dict[str, str], bytes]] = []
        self.touched: set[str] = set()
        self._originals: list[tuple[object, str, object]] = []

    def start(self, words: list[str]) -> None:
        self.file, self.key = replay.record_file(words)
        self.began, self.is_on = time.time_ns(), True
        for name in ("stat", "lstat", "readlink", "access", "open"):
            self._wrap(os, name, self._on_call)
        self._wrap(type(os.environ), "__getitem__", self._on_variable)
        for owner, name in (
            (type(os.environ), "__iter__"),
            (sys.stdout, "write"),
            (sys.stderr, "write"),
        ):
            self._wrap(owner, name, lambda *_, **__: self.stop())
        sys.addaudithook(self._on_event)

    def stop(self) -> None:
        self.is_on = False
        for owner, name, original in self._originals:
            setattr(owner, name, original)

    def ask(self, kind: str, subject: Any) -> None:
        """Note the answer before the caller gets its own, so that a change between them shows."""
        # A descriptor was noted when it was opened.
        if isinstance(subject, int) or _BYTECODE in (text := os.fsdecode(subject)):
            return
        with unrecorded():
            if kind == "open" and text.startswith(_OWN_PACKAGE) and os.path.isfile(text):
                kind = "stat"
            if (kind, text) not in self.answers:
                # A pipe or a terminal gives other bytes each time.
                if kind == "open" and os.path.exists(text) and not _is_stored(text):
                    return self.stop()
                self.answers[kind, text] = answer(kind, text)

    def _wrap(self, owner: object, name: str, note: Callable[..., None]) -> None:
        original = getattr(owner, name)

        def wrapper(*args: Any, **named: Any) -> Any:
            if self.is_on and not _is_paused.get():
                note(name, *args, **named)
            return original(*args, **named)

        # The standard library looks functions up in these sets.
        for functions in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if original in functions:
                functions.add(wrapper)
        setattr(owner, name, wrapper)
        self._originals.append((owner, name, original))

    def _on_variable(self, _: str, __: object, name: str | bytes) -> None:
        self.ask("variable", name)

    def _on_call(self, name: str, path: Any, *args: Any, **named: Any) -> None:
        if named.get("dir_fd") is not None:
            self.stop()
        elif name == "access":
            self.ask(f"access {args[0]}", path)
        elif name != "open":
            self.ask(name if named.get("follow_symlinks", True) else "lstat", path)

    def _on_event(self, event: str, args: tuple[Any, ...]) -> None:
        if not self.is_on or _is_paused.get():
            return
        if event in ("os.listdir", "os.scandir") or (event == "open" and not args[2] & _WRITING):
            self.ask("open", path := args[0] or ".")
            if event == "os.scandir":
                self._ask_entries(path)
        elif event == "os.utime" and args[1:3] == (None, None):
            self.touched.add(os.fsdecode(args[0]))
        elif event == "open" or event.startswith(_EVENTS_WITH_EFFECTS):
            subject = args[0] if args else ""
            if not isinstance(subject, int) and _BYTECODE not in str(subject):
                self.stop()

    def _ask_entries(self, directory: Any) -> None:
        """Note each entry of `directory`, as the methods of `os.DirEntry` cannot be wrapped."""
        if isinstance(directory, int):
            return self.stop()
        with contextlib.suppress(OSError):
            for name in os.listdir(directory := os.fsdecode(directory)):
                self.ask("stat", os.path.join(directory, name))


_recording = _Recording()


def start_recording(words: list[str]) -> None:
    """Record from now on what `store WORDS -- COMMAND` reads."""
    # The working directory may have been deleted, and a stream may be closed.
    if sys.stdout and sys.stderr:
        with contextlib.suppress(FileNotFoundError):
            _recording.start(words)


@contextlib.contextmanager
def unrecorded() -> Iterator[None]:
    """Leave out of the record what this thread does in the block. `replay` does that by itself."""
    token = _is_paused.set(True)
    try:
        yield
    finally:
        _is_paused.reset(token)


def ask_host(script: bytes, variables: Mapping[str, str]) -> bytes:
    """Return what the sh `script` prints. What it reads is unknown, so each replay runs it too."""
    with unrecorded():
        own = {name: value for name, value in variables.items() if os.environ.get(name) != value}
        output = replay.printed.pop(script, None) or shell_output(script, dict(variables))
    if _recording.is_on:
        _recording.scripts.append((script, own, output))
    return output


def finish_recording(
    state: str, held: Collection[str], wrapper: list[str], variables: dict[str, str]
) -> None:
    """Save the record, if this run can be repeated from one.

    The run holds the paths `held` in the store whose `.store` is `state`. It puts the words
    `wrapper` before its command, and adds `variables` to its environment.
    """
    if not _recording.is_on:
        return
    for name, module in list(sys.modules.items()):
        is_standard = name.partition(".")[0] in sys.stdlib_module_names
        if not is_standard and (file := getattr(module, "__file__", None)):
            _recording.ask("stat", file)
    _recording.stop()
    answers = _recording.answers
    if any(isinstance(found, list) and _is_recent(found[-1]) for found in answers.values()):
        return
    record = {
        "state": state,
        "held": sorted(held),
        "answers": {q: found for q, found in answers.items() if not _is_implied(q, answers)},
        "scripts": _recording.scripts,
        "touched": sorted(_recording.touched),
        "wrapper": wrapper,
        "variables": {name: str(value) for name, value in variables.items()},
    }
    # A full disk must not keep anyone from running what is there.
    with contextlib.suppress(OSError):
        os.makedirs(directory := os.path.dirname(_recording.file), 0o700, exist_ok=True)
        disk.write_atomically(_recording.file, marshal.dumps((_recording.key, record)), 0o600)
        disk.clear_partials(directory)
        files = sorted(os.scandir(directory), key=lambda entry: entry.stat().st_mtime)
        for old in files[:-_MOST_RECORDS]:
            os.unlink(old)


def _is_stored(path: str) -> bool:
    return stat.S_IFMT(os.stat(path).st_mode) in (stat.S_IFREG, stat.S_IFDIR)


def _is_recent(changed: int) -> bool:
    """Return whether a file that was `changed` then could change again and keep that time.

    The kernel's clock ticks every few milliseconds, but some file systems keep only even seconds.
    """
    tick = _SECOND // 20 if changed % _SECOND else 2 * _SECOND
    return changed + tick > _recording.began


def _is_implied(question: tuple[str, str], answers: Mapping[tuple[str, str], object]) -> bool:
    kind, path = question
    return kind == "stat" and answers.get(("open", path)) == answers[question]
