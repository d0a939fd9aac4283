"""What the tests on the modelled GPUs share."""

import os
import shutil
from functools import partial
from pathlib import Path
from typing import NamedTuple

from store.settings import load_settings
from tests.support.driver import Driver
from tests.support.exports import Host

SCRIPTS = Path(__file__).with_name("scripts")
WARPS = {"gfx942": 64, "gfx1100": 32}
DEB13 = 'platform = "deb13_amd64_gcc14"'
BOTH_GPUS = [DEB13, 'targets.rocm = ["gfx942", "gfx1100"]']
# Such as `set.py3-torch-rocm.quick = true`, so that the tests use a torch that you have built.
EXTRA_LINES = tuple(os.environ.get("STORE_TEST_PROJECT", "").splitlines())


def project_store(directory, *lines, extra=True):
    """Your own store and settings, with a project in `directory` if there are lines for one."""
    settings = load_settings()
    store = Driver(settings.root, settings.cache, directory)
    if own := os.environ.get("STORE_SETTINGS"):
        shutil.copy(own, store.settings)
    if extra:
        lines += EXTRA_LINES
    if lines:
        (directory / "store.toml").write_text("\n".join(dict.fromkeys(lines)) + "\n")
        store.start = partial(store.start, cwd=directory)
    return store


def add_test_recipes(store):
    shutil.copytree(Path(__file__).with_name("recipes"), store.recipes, dirs_exist_ok=True)


def moved_export(store, directory, *words, length=1):
    """An export that was moved to an awkward path, and a host that lacks the store."""
    place = directory / ("a long name " * length) / "with a space"
    place.parent.mkdir()
    store("export", *words, "--link", "--to", directory / "first")
    return (directory / "first").rename(place), Host(directory / "host", hidden=store.root)


def on_model(tree, host, *command, gpu="gfx942", **variables):
    """From an empty environment, but for a home to keep the kernel caches in."""
    model = (tree / "bin/model-gpu", gpu)
    return host.run(*model, *command, PATH=None, HOME=host.folder, **variables).stdout


class Launch(NamedTuple):
    name: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared: int
    static_shared: int
    max_threads: int
    warp: int

    @property
    def dynamic(self):
        return self.shared - self.static_shared


def launch_sizes(log):
    """The lines of a MODEL_GPU_SIZES_LOG."""
    launches = []
    for name, *fields in map(str.split, Path(log).read_text().splitlines()):
        sizes = {}
        for key, text in (field.replace("-", "_").split("=") for field in fields):
            sizes[key] = tuple(map(int, text.split(","))) if "," in text else int(text)
        launches.append(Launch(name, **sizes))
    return launches
