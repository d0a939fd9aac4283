import pytest

from tests.test_catalogue.rocm import add_test_recipes, moved_export, project_store


@pytest.fixture
def own_store(tmp_path):
    """The opt-in tests use your own store, so that a finished build counts."""
    return project_store(tmp_path)


@pytest.fixture
def moved(own_store, tmp_path):
    """Exports some names, moves the tree, and gives it with a host that lacks the store."""
    add_test_recipes(own_store)

    def make(*names, platform=""):
        # The HSA runtime cannot read a modelled GPU's files from a long path.
        length = 1 if "model-gpu" in names else 10
        words = [*names, *(["--platform", platform] if platform else [])]
        return moved_export(own_store, tmp_path, *words, length=length)

    return make
