import pytest

from store.base.disk import remove_tree
from tests.test_formats.machine import TOP_IDS, Machine


@pytest.fixture(params=TOP_IDS, ids="rules {}".format)
def machine(request, tmp_path):
    (folder := tmp_path / "mnt").mkdir()
    yield Machine(folder, request.param)
    remove_tree(str(folder))
