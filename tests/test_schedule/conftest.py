import pytest

from store import api


@pytest.fixture
def store(store):
    """With the tools imported, so that they take none of a test's job budget."""
    with store.context() as context:
        api.realise(context, api.Request(["shell", "make", "ninja", "python3"]))
    return store
