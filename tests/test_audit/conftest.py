from pathlib import Path

import pytest

from store import api
from store.audit.audit import AuditOptions, audit
from store.cache.format.signing_keys import generate_key
from tests.support.driver import Driver
from tests.support.stores import seed

RECIPES = (str(Path(__file__).with_name("recipes")),)


class Auditor(Driver):
    def call(self, function, *names, settings=None, **options):
        with self.context(**settings or {}) as context:
            return function(context, api.Request(list(map(str, names))), **options)

    def audit(self, *names, settings=None, **options):
        return self.call(audit, *names, settings=settings, options=AuditOptions(**options))

    def made(self, name, **settings):
        return Path(self.call(api.realise, name, settings=settings)[0].location)


@pytest.fixture(scope="module")
def shared(shared_root, shared_cache, tmp_path_factory):
    """The shared store, with the recipes of this folder."""
    auditor = Auditor(shared_root, shared_cache, tmp_path_factory.mktemp("audit"))
    auditor.recipes = Path(RECIPES[0])
    return auditor


@pytest.fixture
def new_auditor(new_store, shared, tmp_path):
    """Makes private stores that have the shell."""

    def make():
        seed(shared, root := new_store().root, "shell")
        return Auditor(root, shared.cache, tmp_path)

    return make


@pytest.fixture
def cache(tmp_path):
    """The arguments of a push to it, and the settings that pull from it."""
    generate_key(key := str(tmp_path / "key"))
    url = f"file://{tmp_path}/binaries"
    return {"to": url, "key": key}, {"pull_from": (url,), "trusted_keys": (f"{key}.pub",)}
