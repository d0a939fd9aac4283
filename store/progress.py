"""Tell the user, on stderr, what is going on."""

import sys
import threading
import time

_SECONDS_BETWEEN_UPDATES = 20


class Reporter:
    """Says nothing. Subclasses choose where messages go."""

    def event(self, subject: str, text: str) -> None:
        """Something began or ended."""

    def update(self, subject: str, text: str) -> None:
        """How far long work has come. May be called often."""

    def warn(self, text: str) -> None:
        pass


class LineReporter(Reporter):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: dict[str, float] = {}

    def event(self, subject: str, text: str) -> None:
        self._last[subject] = time.monotonic()
        self._print(f"{subject}: {text}")

    def update(self, subject: str, text: str) -> None:
        now = time.monotonic()
        if now - self._last.setdefault(subject, now) >= _SECONDS_BETWEEN_UPDATES:
            self.event(subject, text)

    def warn(self, text: str) -> None:
        self._print(f"warning: {text}")

    def _print(self, line: str) -> None:
        with self._lock:
            print(line, file=sys.stderr, flush=True)


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if abs(size) < 1000:
            return f"{size:.0f} {unit}" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:.1f} TB"


def time_text(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
