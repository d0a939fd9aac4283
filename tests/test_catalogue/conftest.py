import shutil
from pathlib import Path

import pytest

from store.settings import load_settings
from tests.support.driver import Driver
from tests.support.exports import Host, export_to


@pytest.fixture
def own_store(tmp_path):
    """The opt-in tests use your own store, so that a finished build counts."""
    settings = load_settings()
    return Driver(settings.root, settings.cache, tmp_path)


@pytest.fixture
def moved(own_store, tmp_path):
    """Exports some names, moves the tree, and gives it with a host that lacks the store."""
    shutil.copytree(Path(__file__).with_name("recipes"), own_store.recipes, dirs_exist_ok=True)

    def make(*names, platform=""):
        # The HSA runtime cannot read a modelled GPU's files from a long path.
        modelled = "model-gpu" in names
        place = tmp_path / ("a long name " * (1 if modelled else 10)) / "with a space"
        place.parent.mkdir()
        tree = export_to(own_store, tmp_path / "first", *names, platform=platform, link=True)
        return tree.rename(place), Host(tmp_path / "host", hidden=own_store.root)

    return make
