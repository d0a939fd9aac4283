import pytest

from store.settings import load_settings
from tests.support.driver import Driver


@pytest.fixture
def own_store(tmp_path):
    """The opt-in tests use your own store, so that a finished build counts."""
    settings = load_settings()
    return Driver(settings.root, settings.cache, tmp_path)
