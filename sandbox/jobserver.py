"""GNU make's jobserver, as a named pipe whose number of tokens can change while it is in use."""

import array
import contextlib
import fcntl
import os
import select
import termios


class Jobserver:
    """A pipe of GNU make job tokens. It allows `slots` jobs, of which the first needs no token."""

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
        """Return whether another process, such as make, has the pipe open for writing."""
        poll = select.poll()
        poll.register(self._reader)
        # The pipe reports a hang-up only while it has no writer, so close ours for a moment.
        os.close(self._writer)
        try:
            return not any(events & select.POLLHUP for _, events in poll.poll(0))
        finally:
            self._writer = os.open(self.path, os.O_WRONLY | os.O_NONBLOCK)

    def resize(self, slots: int) -> None:
        """Add or take back tokens to allow `slots` jobs. Tokens that clients hold are not taken."""
        if slots > self.slots:
            with contextlib.suppress(BlockingIOError):
                self.slots += os.write(self._writer, b"+" * (slots - self.slots))
        elif slots < self.slots:
            self._take(self.slots - slots)

    def recover(self) -> int:
        """If all clients have gone, replace the tokens they did not give back. Return how many."""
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
