"""Recipes that import from registries on loopback, locked in this process."""

import json
import textwrap
from pathlib import Path

import pytest

from derivations.errors import Error
from derivations.plan.plan_builds import plan
from store.api import Request
from store.lock.write_lock_files import lock
from store.progress import Reporter


class Listener(Reporter):
    def __init__(self):
        self.lines = []

    def event(self, subject, text):
        self.lines.append(f"{subject}: {text}")

    def warn(self, text):
        self.lines.append(f"warning: {text}")


class Stack:
    def __init__(self, store, web):
        self.store = store
        self.settings = {"registries": dict.fromkeys(("conda", "debian", "pypi"), (web.url,))}
        self.said = ""

    def recipe(self, name, toml="", requires=(), **options):
        self.store.recipe(
            name, toml=f"bare = true\n{textwrap.dedent(toml)}", requires=requires, **options
        )

    def imports(self, name, registry, packages, requires=(), toml="", **keys):
        table = {"registry": registry, "packages": packages} | keys
        lines = (f"import.{key} = {json.dumps(value)}" for key, value in table.items())
        self.recipe(name, "\n".join([toml, *lines]), requires)

    def lock(self, name, stand_ins=(), **options):
        """The file of each pin in the last lock that was solved."""
        with self.store.context(**self.settings) as context:
            context.reporter = listener = Listener()
            *_, file = lock(context, Request([name], stand_ins=stand_ins), **options)
        self.said = "\n".join(listener.lines)
        text = Path(file).read_text()
        assert "127.0.0.1" not in text
        self.pins = {pin["name"]: pin for pin in json.loads(text)["packages"]}
        return {name: pin["version"] for name, pin in self.pins.items()}

    def refusal(self, name, **options):
        """The message and the hint. No lock file has changed."""
        before = self.lock_files()
        with pytest.raises(Error) as caught:
            self.lock(name, **options)
        assert self.lock_files() == before
        return f"{caught.value.message}\n{caught.value.hint}"

    def lock_files(self):
        return {file: file.read_bytes() for file in self.store.recipes.rglob("*.lock")}

    def plan(self, *names, **options):
        with self.store.context() as context:
            return plan(context.catalogue, names, **options)


@pytest.fixture
def stack(empty_store, web):
    return Stack(empty_store, web)
