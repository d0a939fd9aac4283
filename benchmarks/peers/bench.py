"""Run commands by turns, each from the same state, and time them."""

import mmap
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from store.base.disk import remove_tree

# ext4 passes over inodes that were freed in the last five seconds, which slows whoever is next.
_REST_AFTER_DELETING = 6
_REST_AFTER_WRITING = 1
# Outputs are set aside, and deleted together at this size, which the page cache still holds.
_MOST_SET_ASIDE = 6 << 30
_TOUCHED = 3 << 30
# A child starts with its parent's peak, and ours is `_TOUCHED`. So a small process stands between.
_MEASURE = """
import os, resource, sys, time
started = time.perf_counter()
status = os.system(sys.argv[1])
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(bool(status))
"""
# bubblewrap does not wait for a sandbox's first process, so its time would be counted nowhere. This
# process adopts such orphans (PR_SET_CHILD_SUBREAPER), and waits for them.
_COUNT = """
import contextlib, ctypes, os, resource, sys
ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)
status = os.system(sys.argv[1])
with contextlib.suppress(ChildProcessError):
    while True:
        os.wait()
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
sys.exit(bool(status))
"""


class Row(msgspec.Struct, frozen=True):
    job: str
    ours: str
    others: str
    ratio: str
    goal: str
    met: bool

    def __str__(self) -> str:
        cells = (
            self.job,
            self.ours,
            self.others,
            self.ratio,
            self.goal,
            "yes" if self.met else "no",
        )
        return f"| {' | '.join(cells)} |"


class Bench:
    """Commands are shell text. They run in `folder`, and may write to `out`, which is emptied."""

    def __init__(self, folder: str, runs: int) -> None:
        self.folder, self.runs = Path(folder), runs
        self.folder.mkdir(parents=True, exist_ok=True)
        dropped = ("STORE_ROOT", "STORE_RECIPES", "STORE_REFERENCES", "PYTHONDONTWRITEBYTECODE")
        self._environment = {k: v for k, v in os.environ.items() if k not in dropped}
        self._environment["PATH"] = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
        self.clear()

    def clear(self) -> None:
        """Remove all but the downloads and the peers."""
        for name in ("out", "aside", "ready"):
            self._empty(name)
        self._used = shutil.disk_usage(self.folder).used

    def _empty(self, name: str) -> None:
        (directory := self.folder / name).mkdir(exist_ok=True)
        # Deleting mostly waits for the disk.
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(remove_tree, map(str, directory.iterdir())))

    def start(self, command: str) -> "subprocess.Popen[str]":
        return subprocess.Popen(
            ["sh", "-ec", command],
            cwd=self.folder,
            env=self._environment,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def run(self, command: str) -> str:
        process = self.start(command)
        output, errors = process.communicate()
        if process.returncode:
            sys.exit(f"error: this failed in {self.folder}: {command}\n{errors[-2000:]}")
        return output.strip()

    def once(self, name: str, command: str) -> str:
        """The output of `command`, which is run only if it has not been since `clear`."""
        if not (note := self.folder / "ready" / f"{name}.txt").exists():
            note.write_text(self.run(command))
        return note.read_text()

    def settle(self) -> None:
        """Empty `out`, and let the disk finish."""
        if not any((out := self.folder / "out").iterdir()):
            os.sync()
            return
        out.rename(tempfile.mkdtemp(dir=self.folder / "aside"))
        out.mkdir()
        rest = _REST_AFTER_WRITING
        if shutil.disk_usage(self.folder).used - self._used > _MOST_SET_ASIDE:
            self._empty("aside")
            self._used, rest = shutil.disk_usage(self.folder).used, _REST_AFTER_DELETING
        os.sync()
        time.sleep(rest)
        touch_memory(_TOUCHED)

    def warm(self, *folders: str) -> None:
        """Read them into the page cache, which some hosts clear of what lies unused a minute."""
        self.run(f"tar -c {' '.join(folders)} | cat >/dev/null")

    def seconds(self, command: str) -> float:
        started = time.perf_counter()
        self.run(command)
        return time.perf_counter() - started

    def measure(self, command: str) -> tuple[float, int]:
        """Its seconds, and the most memory that one of its processes had resident."""
        words = (sys.executable, "-Sc", _MEASURE, f"{command} >/dev/null")
        seconds, kilobytes = self.run(shlex.join(words)).split()
        return float(seconds), 1024 * int(kilobytes)

    def processor_seconds(self, command: str) -> float:
        """The user and system time of all its processes, with those in sandboxes."""
        return self.cost(command)[0]

    def cost(self, command: str) -> tuple[float, int]:
        """Its processor-seconds, and the most memory that one of its processes had resident."""
        words = (sys.executable, "-Sc", _COUNT, f"set -e; ({command}) >/dev/null")
        seconds, kilobytes = self.run(shlex.join(words)).split()
        return float(seconds), 1024 * int(kilobytes)

    def race(
        self,
        commands: Mapping[str, str],
        runs: int = 0,
        before: Callable[[], object] = lambda: None,
    ) -> dict[str, float]:
        """Each command's median time. They take turns, so that a slow minute hits all alike."""
        times: dict[str, list[float]] = {name: [] for name in commands}
        for _ in range(runs or self.runs):
            for name, command in commands.items():
                self.settle()
                before()
                times[name].append(self.seconds(command))
        return {name: statistics.median(found) for name, found in times.items()}


def print_rows(bench: Bench, jobs: Iterable[Iterator[Row]]) -> None:
    """Print each row as soon as it is known, and clear up."""
    try:
        for rows in jobs:
            for row in rows:
                print(row, flush=True)
    finally:
        bench.clear()


def touch_memory(size: int) -> None:
    """A virtual machine hands idle memory back, and whoever touches it next waits for it."""
    mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()


def store(root: str, words: str) -> str:
    """The command that runs `store` with `root`, which is relative to the bench's folder."""
    return f"STORE_ROOT={root} store {words}"


def quoted(path: object) -> str:
    return shlex.quote(str(path))


def time_of(seconds: float) -> str:
    return (
        f"{seconds * 1000:.0f} ms" if seconds < 0.1 else f"{seconds:.{2 if seconds < 10 else 1}f} s"
    )


def times_of(times: Mapping[str, float]) -> str:
    """All but ours."""
    return ", ".join(f"{name} {time_of(took)}" for name, took in times.items() if name != "store")
