"""One time limit for all the waits of a command."""

import time

from store.base.units import time_text
from store.context import Context
from store.errors import StoreError

DEFAULT_WAIT = 600


class Timeout:
    def __init__(self, context: Context, seconds: float) -> None:
        self._context = context
        self._seconds = seconds
        self._waited = 0.0
        self._cause = ""

    def wait(self, cause: str, hint: str = "") -> None:
        """Pause before another try. Raises StoreError when the time is spent."""
        self._context.stop_if_cancelled()
        if self._waited >= self._seconds:
            raise StoreError(
                "busy",
                f"gave up after {time_text(self._seconds)}: {cause}",
                f"nothing was changed; retry later, or with a longer --wait{hint}",
            )
        reporter = self._context.reporter
        (reporter.update if cause == self._cause else reporter.event)("waiting", cause)
        pause = min(0.2 + self._waited, 10, self._seconds - self._waited)
        time.sleep(pause)
        self._waited += pause
        self._cause = cause
