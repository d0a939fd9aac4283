"""What the tests on the modelled GPUs share."""

import os
from pathlib import Path
from typing import NamedTuple

from store.settings import load_settings
from tests.support.driver import Driver

WARPS = {"gfx942": 64, "gfx1100": 32}
BOTH_GPUS = 'platform = "deb13_amd64_gcc14"\ntargets.rocm = ["gfx942", "gfx1100"]\n'


def project_store(directory, lines=""):
    """Your own store, with your settings, and a project in `directory` if there are lines for one.

    STORE_TEST_PROJECT adds lines, such as `set.py3-torch-rocm.quick = true`.
    """
    settings = load_settings()
    store = Driver(settings.root, settings.cache, directory)
    if own := os.environ.get("STORE_SETTINGS"):
        store.settings = Path(own)
    extra = [line for line in os.environ.get("STORE_TEST_PROJECT", "").splitlines() if line]
    if text := "\n".join(dict.fromkeys([*lines.splitlines(), *extra])):
        (directory / "store.toml").write_text(text + "\n")
    return store


class Launch(NamedTuple):
    name: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared: int
    static_shared: int
    max_threads: int
    warp: int


def launch_sizes(log):
    """The lines of a MODEL_GPU_SIZES_LOG."""
    launches = []
    for name, *fields in map(str.split, Path(log).read_text().splitlines()):
        sizes = {}
        for key, text in (field.replace("-", "_").split("=") for field in fields):
            sizes[key] = tuple(map(int, text.split(","))) if "," in text else int(text)
        launches.append(Launch(name, **sizes))
    return launches
