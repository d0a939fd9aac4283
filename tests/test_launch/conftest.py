import pytest

from tests.support.driver import Driver


@pytest.fixture(scope="module")
def module_store(shared_root, shared_cache, tmp_path_factory):
    return Driver(shared_root, shared_cache, tmp_path_factory.mktemp("launch"))
