"""Tell the user, on stderr, what is going on."""

import sys
import threading
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from store.base.escape_text import without_controls

if TYPE_CHECKING:
    from rich.live import Live

_SECONDS_BETWEEN_UPDATES = 20


class Reporter:
    """The base class for receivers of progress and warnings. It ignores them all."""

    def event(self, subject: str, text: str) -> None:
        """Report that some work on `subject` has begun or ended."""

    def update(self, subject: str, text: str) -> None:
        """Report how far long work on `subject` has come. It may be called very often."""

    def warn(self, text: str) -> None:
        """Report a problem that does not stop the command."""

    def board(self, running: Sequence[tuple[str, str]], summary: str) -> None:
        """Show the running work as (subject, state) rows. An empty `summary` removes the table."""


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


class TerminalReporter(LineReporter):
    """Prints progress on stderr line by line, with a live table of the running builds below."""

    def __init__(self) -> None:
        super().__init__()
        self._live: Live | None = None
        self._updates: dict[str, tuple[float, str]] = {}

    def event(self, subject: str, text: str) -> None:
        self._updates.pop(subject, None)
        super().event(subject, text)

    def update(self, subject: str, text: str) -> None:
        if self._live:
            self._updates[subject] = time.monotonic(), text
        else:
            super().update(subject, text)

    def board(self, running: Sequence[tuple[str, str]], summary: str) -> None:
        from rich.console import Console, Group
        from rich.live import Live
        from rich.table import Table
        from rich.text import Text

        with self._lock:
            if not summary:
                if self._live:
                    self._live.stop()
                self._live = None
                return
            if self._live is None:
                console = Console(stderr=True)
                self._live = Live(
                    console=console, auto_refresh=False, transient=True, redirect_stdout=False
                )
                self._live.start()
            # Downloads are known only by their updates.
            since = time.monotonic() - 2
            recent = {key: text for key, (at, text) in self._updates.copy().items() if at > since}
            rows = [(subject, state, recent.pop(subject, "")) for subject, state in running]
            rows += [(subject.partition(" ")[0], "", text) for subject, text in recent.items()]
            table = Table.grid(padding=(0, 2))
            for row in rows[: max(1, self._live.console.height - 3)]:
                cells = map(without_controls, row)
                table.add_row(*(Text(cell, no_wrap=True, overflow="ellipsis") for cell in cells))
            self._live.update(Group(table, Text(summary, "bold")), refresh=True)

    def _print(self, line: str) -> None:
        with self._lock:
            if self._live:
                self._live.console.out(line, highlight=False)
            else:
                print(line, file=sys.stderr, flush=True)
