"""GNU make's jobserver, as a named pipe whose number of tokens can change while it is in use."""

import array
import contextlib
import fcntl
import os
import select
import termios


class Jobserver:
    """`slots` is how many jobs its clients may run: one that needs no token, and one a token."""

    def __init__(self, path: str, slots: int) -> None:
        os.mkfifo(path, 0o600)
        self.path = path
        self.slots = 1
        self._reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        # Without a writer, make would wait for ever as it opens the pipe.
        self._writer = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
        self.resize(slots)

    def fileno(self) -> int:
        return self._reader

    def unread(self) -> int:
        count = array.array("i", [0])
        fcntl.ioctl(self._reader, termios.FIONREAD, count)
        return count[0]

    def has_clients(self) -> bool:
        """Whether a client has the pipe open. Our write end is closed for a moment to see that."""
        poll = select.poll()
        poll.register(self._reader)
        os.close(self._writer)
        try:
            return not any(events & select.POLLHUP for _, events in poll.poll(0))
        finally:
            self._writer = os.open(self.path, os.O_WRONLY | os.O_NONBLOCK)

    def resize(self, slots: int) -> None:
        """Add or take back tokens. `self.slots` stays above `slots` while clients hold them."""
        if slots > self.slots:
            with contextlib.suppress(BlockingIOError):
                self.slots += os.write(self._writer, b"+" * (slots - self.slots))
        elif slots < self.slots:
            self._take(self.slots - slots)

    def recover(self) -> int:
        """Once every client has gone, replace the tokens that they died with. Returns how many."""
        slots, lost = self.slots, 0
        if self.unread() < slots - 1 and not self.has_clients():
            self._take(slots - 1)
            if not self.has_clients():
                self._take(self.slots - 1)
                lost, self.slots = self.slots - 1, 1
            self.resize(slots)
        return lost

    def _take(self, count: int) -> None:
        with contextlib.suppress(BlockingIOError):
            self.slots -= len(os.read(self._reader, count))

    def close(self) -> None:
        os.close(self._writer)
        os.close(self._reader)
        os.unlink(self.path)
