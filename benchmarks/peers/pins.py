"""One of a project's pins over the CPU torch changes: to its first use, and to an area."""

import json
import statistics
import sys
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from benchmarks.peers.bench import Bench, Row, quoted, store

_EXAMPLE = Path(__file__).parents[2] / "examples/stack/store.toml"
_CHANGED = {"a leaf": "humanize", "a pin that many need": "packaging"}
_UV = f"{quoted(sys.executable)} -m uv --quiet --system-certs --cache-dir ready/uv-pins"


class _Project:
    """A project with `pins` in `out`. The same versions are listed for uv."""

    def __init__(self, bench: Bench, pins: Mapping[str, str]) -> None:
        self._bench, self._pins = bench, dict(pins)
        bench.settle()
        (bench.folder / "out/project").mkdir()
        self.locked = self._lock()

    def store(self, words: str) -> str:
        return store("out/store", f"--project out/project {words}")

    def sync(self) -> str:
        return f"{_UV} pip sync --python out/venv/bin/python3 out/pins.txt"

    def go_back(self, name: str) -> None:
        """Lock the release of `name` before the present one, which neither tool has installed."""
        self._pins[name] = f"<{self.locked[name]}"
        self.locked = self._lock()

    def _lock(self) -> dict[str, str]:
        lines = [f"{name} = {json.dumps(bounds)}" for name, bounds in self._pins.items()]
        text = "\n".join(['pypi-options.requires = ["py3-torch"]', "[pypi]", *lines])
        (self._bench.folder / "out/project/store.toml").write_text(text)
        file = Path(self._bench.run(self.store("lock")).splitlines()[-1])
        locked = {pin["name"]: pin["version"] for pin in json.loads(file.read_text())["packages"]}
        requirements = "".join(f"{name}=={version}\n" for name, version in locked.items())
        (self._bench.folder / "out/pins.txt").write_text(requirements)
        self._bench.run(self.store("fetch"))
        return locked


def _example_pins() -> dict[str, str]:
    """The example's pins. Those that change are left free, so that earlier releases fit."""
    pins: dict[str, str] = tomllib.loads(_EXAMPLE.read_text())["pypi"]
    return pins | dict.fromkeys(_CHANGED.values(), "*")


def _many_pins() -> dict[str, str]:
    _, *lines = Path(__file__).with_name("many_pins.txt").read_text().splitlines()
    return dict.fromkeys(" ".join(lines).split(), "*")


def _row(job: str, times: Mapping[str, list[float]], goal: float) -> Row:
    ours, theirs = (statistics.median(times[name]) for name in ("store", "uv"))
    cells = (
        f"{ours:.2f} processor-seconds",
        f"uv {theirs:.2f}",
        f"{ours / theirs:.1f} times its time",
    )
    return Row(job, *cells, f"at most {goal}", ours <= goal)


def _changes(bench: Bench, project: _Project) -> Iterator[Row]:
    """Locking is not timed. uv's time includes the one download, which ours has done by then."""
    bench.once("python", store("ready/built", "export python3 --link --to ready/python"))
    bench.run(f"{_UV} venv --python ready/python/bin/python3 out/venv")
    bench.run(f"{project.store('run -- true')}; {project.sync()}")
    for kind, name in _CHANGED.items():
        commands = {
            "store": project.store(f"run -- python3 -c 'import {name}'"),
            "uv": f"{project.sync()}; out/venv/bin/python3 -c 'import {name}'",
        }
        times: dict[str, list[float]] = defaultdict(list)
        for _ in range(bench.runs):
            project.go_back(name)
            for tool, command in commands.items():
                times[tool].append(bench.processor_seconds(command))
        yield _row(
            f"One of {len(project.locked)} pins changes, {kind}: to its first use", times, 1.5
        )


def pin_change(bench: Bench) -> Iterator[Row]:
    yield from _changes(bench, _Project(bench, _example_pins()))


def pin_change_of_many(bench: Bench) -> Iterator[Row]:
    yield from _changes(bench, _Project(bench, _many_pins()))


def pin_publish(bench: Bench) -> Iterator[Row]:
    """With uv, a new release is a new environment. That one does not even hold torch."""
    project = _Project(bench, _example_pins())
    bench.once("python", store("ready/built", "export python3 --link --to ready/python"))
    publish = project.store("publish --to out/area --view main")
    install = f"{_UV} venv --clear --python ready/python/bin/python3 out/venv"
    install += f"; {project.sync()} --compile-bytecode"
    bench.run(publish)
    found = []
    for _ in range(bench.runs):
        project.go_back("packaging")
        old_size, old_entries = _size_and_entries(bench, "out/area")
        bench.run(f"{publish}; {install}")
        size, entries = _size_and_entries(bench, "out/area")
        found.append(
            (size - old_size, entries - old_entries, *_size_and_entries(bench, "out/venv"))
        )
    size, entries, uv_size, uv_entries = map(statistics.median_low, zip(*found, strict=True))
    yield Row(
        f"Publishing one changed pin of {len(project.locked)}",
        f"{size / 1e6:.1f} MB, {entries:,} entries",
        f"uv {uv_size / 1e6:.0f} MB, {uv_entries:,} entries",
        f"{size / uv_size:.2f} and {entries / uv_entries:.2f} times",
        "under 13.8 MB and 1,348 entries",
        size < 13_800_000 and entries < 1348,
    )


def _size_and_entries(bench: Bench, directory: str) -> tuple[int, int]:
    sizes = bench.run(f"find {directory} -printf '%s\\n'").split()
    return sum(map(int, sizes)), len(sizes)


JOBS = {"pin-change": pin_change, "pin-change-many": pin_change_of_many, "pin-publish": pin_publish}
