"""Tell the user, on stderr, what is going on."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator, Sequence

from store.base.escape_text import without_controls

_SECONDS_BETWEEN_UPDATES = 20


class Bar:
    """How far some long work has come. The work changes it, and a terminal draws it.

    `total` is 0 while it is not known. `summary` is shown in place of the two counts, and `running`
    has a (subject, state) row for each part that is under way.
    """

    def __init__(self, title: str, total: int = 0) -> None:
        self.title, self.total, self.done = title, total, 0
        self.summary = ""
        self.running: Sequence[tuple[str, str]] = ()
        self.began = time.monotonic()
        self._lock = threading.Lock()

    def advance(self, amount: int = 1) -> None:
        with self._lock:
            self.done += amount


class Reporter:
    """The base class for receivers of progress and warnings. It ignores them all."""

    def event(self, subject: str, text: str) -> None:
        """Report that some work on `subject` has begun or ended."""

    def step(self, subject: str, text: str) -> None:
        """Report a routine event, which a log keeps and a terminal shows only in passing."""
        self.event(subject, text)

    def update(self, subject: str, text: str) -> None:
        """Report how far long work on `subject` has come. It may be called very often."""

    def warn(self, text: str) -> None:
        """Report a problem that does not stop the command."""

    @contextlib.contextmanager
    def bar(self, title: str, total: int = 0) -> Iterator[Bar]:
        """Yield a progress bar for the work of a `with` block."""
        yield Bar(title, total)


class LoggingReporter(Reporter):
    """A reporter that sends warnings to the logger `store`, and ignores progress."""

    def warn(self, text: str) -> None:
        import logging

        logging.getLogger("store").warning("%s", without_controls(text))


class LineReporter(Reporter):
    """Prints progress and warnings on stderr, one line each."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: dict[str, float] = {}

    def event(self, subject: str, text: str) -> None:
        self._last[subject] = time.monotonic()
        self._print(without_controls(f"{subject}: {text}"))

    def update(self, subject: str, text: str) -> None:
        now = time.monotonic()
        if now - self._last.setdefault(subject, now) >= _SECONDS_BETWEEN_UPDATES:
            self.event(subject, text)

    def warn(self, text: str) -> None:
        self._print(without_controls(f"warning: {text}"))

    def _print(self, line: str) -> None:
        with self._lock:
            print(line, file=sys.stderr, flush=True)
