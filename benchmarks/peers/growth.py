"""The jobs that show how cost grows: many recipes, many files, and one very large file."""

import contextlib
import random
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.peers.bench import Bench, Row, store, time_of, touch_memory

# Ten times the work may take this many times as long, and still count as linear.
_LINEAR = 13
_FILES_A_FOLDER = 1000
MEMORY_A_FILE = 7000
_LARGE_FILE = 5_000_000_000
_MOST_MEMORY = 300_000_000


def planning(bench: Bench) -> Iterator[Row]:
    commands = {}
    for count in (1_000, 10_000):
        write_recipes(bench.folder / f"ready/recipes-{count}", count)
        commands[count] = store("out/store", f"--recipes ready/recipes-{count} path p{count - 1}")
    times = bench.race({str(count): command for count, command in commands.items()})
    yield _linear("Plan 10,000 recipes", "1,000", times["10000"], times["1000"])


def files(bench: Bench) -> Iterator[Row]:
    """Both sets are small enough to stay in the page cache."""
    jobs = {
        "Add": "add {}/files --name files --version 1",
        "Verify": "verify files",
        "Collect": "gc --older-than 0s --only store",
    }
    times: dict[str, list[float]] = {job: [] for job in jobs}
    for count, runs in ((20_000, bench.runs), (200_000, 1)):
        with tempfile.TemporaryDirectory(dir=bench.folder / "ready") as folder:
            write_files(Path(folder, "files"), count)
            commands = {job: store(f"{folder}/s", w.format(folder)) for job, w in jobs.items()}
            touch = partial(touch_memory, count * MEMORY_A_FILE)
            for job, took in bench.race(commands, runs, touch).items():
                times[job].append(took)
            assert not bench.run(f"find {folder}/s/.store/objects -type f")
    for job, (small, large) in times.items():
        yield _linear(f"{job} 200,000 files", "20,000", large, small)


def memory(bench: Bench) -> Iterator[Row]:
    bench.settle()
    write_large_file(bench.folder / "out/large")
    bench.run(store("out/first", "keygen out/key"))
    steps = {
        "add": store("out/first", "add out/large --name large --version 1"),
        "push": store("out/first", "push large --to out/cache --key out/key"),
        "pull": store("out/second", "pull large --from out/cache --trust out/key.pub"),
        "export": store("out/second", "export large --to out/export"),
    }
    peaks = {name: private_peak(bench, command) for name, command in steps.items()}
    bench.run("cmp out/large/file out/export/*/*/large/*/file")
    ours = ", ".join(f"{name} {peak / 1e6:.0f} MB" for name, peak in peaks.items())
    met = max(peaks.values()) < _MOST_MEMORY
    yield Row("Private memory for a 5 GB file", ours, "", "", "under 300 MB", met)


def _linear(job: str, tenth: str, large: float, small: float) -> Row:
    ratio = large / small
    cells = time_of(large), f"{time_of(small)} for {tenth}", f"{ratio:.1f} times as long"
    return Row(job, *cells, f"about 10, at most {_LINEAR}", ratio <= _LINEAR)


def write_recipes(folder: Path, count: int) -> None:
    """One chain through all of them, and three more edges each. Every tenth is a CUDA variant."""
    folder.mkdir(exist_ok=True)
    chance = random.Random(0)
    for number in range(count):
        picks = {number - 1, *(chance.randrange(number) for _ in range(3))} if number else set()
        text = f'name = "p{number}"\nversion = "1"\nbuild.script = "touch $out/{number}"\n'
        text += f"requires = {[f'p{pick}' for pick in sorted(picks)]}\n"
        if number % 10 == 0:
            text += 'backend = { name = "cuda", targets = ["sm_90"] }\n'
        (folder / f"p{number}.toml").write_text(text)


def write_files(folder: Path, count: int) -> None:
    for first in range(0, count, _FILES_A_FOLDER):
        (folder / str(first)).mkdir(parents=True)
        for number in range(first, first + _FILES_A_FOLDER):
            with open(f"{folder}/{first}/{number}", "wb", buffering=0) as file:
                file.write(b"%d\n" % number)


def write_large_file(folder: Path) -> None:
    """Half of it compresses, and half does not."""
    folder.mkdir()
    with open(folder / "file", "wb") as file:
        while file.tell() < _LARGE_FILE:
            file.write(random.randbytes(500_000) + bytes(500_000))


def private_peak(bench: Bench, command: str) -> int:
    """The most anonymous memory that was resident, looked at every 5 ms."""
    process, peak = bench.start(f"exec env {command}"), 0
    while process.poll() is None:
        with contextlib.suppress(OSError, IndexError):
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max(peak, 1024 * int(status.partition("RssAnon:")[2].split()[0]))
        time.sleep(0.005)
    if process.returncode:
        raise SystemExit(f"error: this failed: {command}\n{process.communicate()[1]}")
    return peak


JOBS = {job.__name__: job for job in (planning, files, memory)}
