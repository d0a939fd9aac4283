"""A source that is a file of a PyPI project."""

import hashlib
from pathlib import Path

import pytest

from derivations.errors import InputError
from store import api
from store.errors import StoreError
from store.explain.rebuild_causes import explain
from store.objects.manifest import Provenance, describe
from store.realise.resolve_names import resolve


def write_recipe(store, value, data):
    source = f'source = [{{ pypi = "{value}", sha256 = "{hashlib.sha256(data).hexdigest()}" }}]'
    store.recipe("one", "true", toml=f"bare = true\n{source}")


def test_it_is_found_through_the_users_index(empty_store, web):
    web.files["/one/"] = b'<a href="../files/one-1.tar.gz">one-1.tar.gz</a>'
    web.files["/files/one-1.tar.gz"] = data = b"the sdist"

    def fetch(value):
        write_recipe(empty_store, value, data)
        with empty_store.context(registries={"pypi": (web.url,)}) as context:
            return api.fetch(context, api.Request(["one"]))

    assert [Path(file).read_bytes() for file in fetch("one/one-1.tar.gz")] == [data]
    with pytest.raises(InputError, match="a project and one of its files"):
        fetch("one-1.tar.gz")


def test_an_error_names_it(empty_store, web):
    web.files["/one/"] = b'<a href="../files/one-1.tar.gz">one-1.tar.gz</a>'
    web.files["/files/one-1.tar.gz"] = data = b"no archive"
    write_recipe(empty_store, "one/one-1.tar.gz", data)
    with (
        empty_store.context(registries={"pypi": (web.url,)}) as context,
        pytest.raises(StoreError, match=r"cannot unpack one-1\.tar\.gz "),
    ):
        api.realise(context, api.Request(["one"]))


def test_explain_names_it(empty_store):
    write_recipe(empty_store, "one/one-1.tar.gz", b"old")
    with empty_store.context() as context, context.store.scratch() as scratch:
        (step,) = resolve(context, api.Request(["one"]))
        Path(out := f"{scratch}/out").mkdir()
        context.store.register(out, describe(step.derivation, {}, Provenance("built")), {})
    write_recipe(empty_store, "one/one-2.tar.gz", b"new")
    with empty_store.context() as context:
        (told,) = explain(context, api.Request(["one"]))
    assert [change.field for change in told.causes[0].changes] == ["source[one-2.tar.gz]"]
