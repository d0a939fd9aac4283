import pytest

from tests.support.driver import Driver


@pytest.fixture
def builder(new_store, tmp_path):
    """A private store that can run scripts, with a private cache, which gc may empty."""
    store = new_store("shell")
    store("root", "add", "shell")
    return Driver(store.root, tmp_path / "cache", tmp_path)
