"""A source that is a file of a PyPI project."""

import hashlib
from pathlib import Path

import pytest

from derivations.errors import InputError
from store import api


def test_it_is_found_through_the_users_index(empty_store, web):
    web.files["/one/"] = b'<a href="../files/one-1.tar.gz">one-1.tar.gz</a>'
    web.files["/files/one-1.tar.gz"] = data = b"the sdist"

    def fetch(value):
        source = f'source = [{{ pypi = "{value}", sha256 = "{hashlib.sha256(data).hexdigest()}" }}]'
        empty_store.recipe("one", "true", toml=f"bare = true\n{source}")
        with empty_store.context(registries={"pypi": (web.url,)}) as context:
            return api.fetch(context, api.Request(["one"]))

    assert [Path(file).read_bytes() for file in fetch("one/one-1.tar.gz")] == [data]
    with pytest.raises(InputError, match="a project and one of its files"):
        fetch("one-1.tar.gz")
