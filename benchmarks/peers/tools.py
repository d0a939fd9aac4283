"""Fetch the peers and the torch wheel, once for each folder."""

import os
import platform
import shutil
import sys
from pathlib import Path

from benchmarks.peers.bench import Bench, quoted, store
from store.base.disk import file_system_of

NIX = "peers/bin/nix --extra-experimental-features nix-command"
OSTREE, B3SUM, ZSTD = (f"peers/bin/{name}" for name in ("ostree", "b3sum", "zstd"))
MICROMAMBA = "micromamba/bin/micromamba"
PIXI = "pixi/bin/pixi"
_WHEEL = "torch==2.11.0 --no-deps --python-version 3.12 --only-binary :all:"


def describe_tools(bench: Bench) -> str:
    # Locked here and now, since Debian soon deletes what a committed lock file would pin.
    shutil.copytree(
        Path(__file__).with_name("recipes"), bench.folder / "recipes", dirs_exist_ok=True
    )
    for name in ("peers", "micromamba", "pixi"):
        if not (bench.folder / name).exists():
            bench.run(store("ready/tools", f"--recipes recipes lock {name}"))
            bench.run(store("ready/tools", f"--recipes recipes export {name} --to {name}"))
    versions = {
        "Nix": bench.run(f"{NIX} --version").split()[-1],
        "OSTree": bench.run(f"{OSTREE} --version").split("'")[1],
        "b3sum": bench.run(f"{B3SUM} --version").split()[-1],
        "micromamba": bench.run(f"{MICROMAMBA} --version"),
        "pixi": bench.run(f"{PIXI} --version").split()[-1],
        "Python": platform.python_version(),
    }
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    processor = next(line.partition(": ")[2] for line in lines if line.startswith("model name"))
    cores, file_system = len(os.sched_getaffinity(0)), file_system_of(str(bench.folder))
    named = ", ".join(f"{name} {version}" for name, version in versions.items())
    return f"{cores} cores of {processor}, {file_system}. {named}."


def torch_tree(bench: Bench) -> str:
    """The unpacked wheel, in the page cache."""
    if not (bench.folder / "torch").exists():
        python = quoted(sys.executable)
        bench.run(f"{python} -m pip download --quiet {_WHEEL} --dest ready/wheel")
        bench.run(f"{python} -m zipfile -e ready/wheel/*.whl ready/torch; mv ready/torch torch")
    bench.warm("torch")
    return "torch"
