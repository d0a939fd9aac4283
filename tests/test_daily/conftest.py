import pytest


@pytest.fixture
def project(store, tmp_path, monkeypatch):
    """The working directory: a new project, whose recipe directory is `store.recipes`."""
    monkeypatch.chdir(tmp_path)
    store.env["STORE_RECIPES"] = ""
    store("init")
    return tmp_path
