import pytest

from tests.support.exports import Host


@pytest.fixture
def host(shared_root, tmp_path):
    return Host(tmp_path / "host", hidden=shared_root)
