"""A stand-in for the torch stack, `calc`, in three variants, and its moved export."""

from pathlib import Path

import pytest

from tests.support.driver import Driver
from tests.support.exports import AWKWARD, Host, export_to

SOURCES = Path(__file__).parent / "calc"
TARGETS = {"cpu": [], "cuda": ["sm_80", "sm_90a", "compute_120"], "rocm": ["gfx90a", "gfx942"]}


@pytest.fixture(scope="session")
def calc(shared_root, shared_cache, tmp_path_factory):
    store = Driver(shared_root, shared_cache, tmp_path_factory.mktemp("calc"))
    files = {path.name: path.read_bytes() for path in SOURCES.iterdir()}
    names = ["calc", "calc-cuda", "calc-rocm"]
    for name, (backend, targets) in zip(names, TARGETS.items(), strict=True):
        toml = f"""
            backend = {{ name = "{backend}", targets = {targets} }}
            links."lib/" = "lib/python3*/site-packages/calc/lib/*"
            environment.CALC_TEXT = '''{AWKWARD} `g` \\ {backend}'''
            environment.CALC_PATH = ["$prefix/lib"]
            run.caches = ["CALC_CACHE"]
        """
        script = f"BACKEND={backend}; . ./build.sh"
        store.recipe(name, script, files=files, tools=["gcc"], toml=toml)
    store.recipe("calc-stack", requires=names)
    return store


@pytest.fixture(scope="session")
def stack(calc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stack")
    return export_to(calc, folder / "first", "calc-stack").rename(folder / AWKWARD)


@pytest.fixture
def host(shared_root, tmp_path):
    return Host(tmp_path / "host", hidden=shared_root)
