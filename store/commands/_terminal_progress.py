"""Draw progress on a terminal: one bar with a total, below a row for each thing under way."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from store.base.escape_text import printable
from store.base.units import time_text
from store.progress import Bar, LineReporter

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

# Work that ends within the first of these draws nothing, and need not load the library that draws.
_SECONDS_BETWEEN_FRAMES = 0.3
_SECONDS_AN_UPDATE_STAYS = 2
_MOST_UPDATES = 3
_BAR_WIDTH = 20


class TerminalReporter(LineReporter):
    """Prints events and warnings on stderr line by line, and keeps a progress bar below them."""

    def __init__(self) -> None:
        super().__init__()
        self._live: Live | None = None
        self._bars: list[Bar] = []
        self._updates: dict[str, tuple[float, str]] = {}

    def event(self, subject: str, text: str) -> None:
        self._updates.pop(subject, None)
        super().event(subject, text)

    def step(self, subject: str, text: str) -> None:
        self._updates[subject] = time.monotonic(), text

    def update(self, subject: str, text: str) -> None:
        if self._bars:
            self.step(subject, text)
        else:
            super().update(subject, text)

    @contextlib.contextmanager
    def bar(self, title: str, total: int = 0) -> Iterator[Bar]:
        bar, ended = Bar(title, total), threading.Event()
        painter = threading.Thread(target=self._paint_until, args=(ended,), daemon=True)
        self._bars.append(bar)
        if is_first := self._bars[0] is bar:
            painter.start()
        try:
            yield bar
        finally:
            self._bars.remove(bar)
            ended.set()
            if is_first:
                painter.join()
        if is_first and (seconds := time.monotonic() - bar.began) > _SECONDS_AN_UPDATE_STAYS:
            self.event(title, f"done in {time_text(seconds)}")

    def _paint_until(self, ended: threading.Event) -> None:
        if ended.wait(_SECONDS_BETWEEN_FRAMES):
            return
        from rich.console import Console
        from rich.live import Live

        console = Console(stderr=True)
        live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)
        with self._lock:
            live.start()
            self._live = live
        try:
            while bars := self._bars.copy():
                with self._lock:
                    live.update(self._frame(bars, console.height), refresh=True)
                if ended.wait(_SECONDS_BETWEEN_FRAMES):
                    break
        finally:
            with self._lock:
                live.stop()
                self._live = None
                self._updates.clear()

    def _frame(self, bars: list[Bar], height: int) -> "RenderableType":
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Column, Table
        from rich.text import Text

        def line(text: str) -> Text:
            return Text(printable(text), no_wrap=True, overflow="ellipsis")

        now = time.monotonic()
        newest_first = sorted(self._updates.copy().items(), key=lambda item: -item[1][0])
        updates = {s: text for s, (at, text) in newest_first if now - at < _SECONDS_AN_UPDATE_STAYS}
        # Of work within work, the outermost that knows its total gets the bar.
        main = next((bar for bar in bars if bar.total), bars[0])
        rows = [
            f"{subject}: {state}  {updates.pop(subject, '')}"
            for bar in bars
            for subject, state in bar.running
        ]
        rows += sorted(f"{s}: {text}" for s, text in list(updates.items())[:_MOST_UPDATES])
        summary = main.summary or (f"{main.done} of {main.total} done" if main.total else "")
        words = "  ".join(filter(None, (main.title, summary, time_text(now - main.began))))
        last = Table.grid(Column(width=_BAR_WIDTH), Column(ratio=1), padding=(0, 1), expand=True)
        last.add_row(ProgressBar(main.total or None, main.done, _BAR_WIDTH), line(words))
        return Group(*map(line, rows[: max(1, height - 3)]), last)

    def _print(self, line: str) -> None:
        with self._lock:
            if self._live:
                self._live.console.out(line, highlight=False)
            else:
                print(line, file=sys.stderr, flush=True)
