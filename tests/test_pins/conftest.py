"""A project with pins from an index on loopback."""

import json

import pytest

from derivations.derivation import closure
from derivations.plan.plan_builds import plan
from store import api
from tests.support.driver import write_files


class PinnedProject:
    def __init__(self, store, web, top):
        self.store, self.top = store, top
        self.registries = {"pypi": (web.url,)}
        store.settings.write_text(f'registries.pypi = ["{web.url}"]')

    def write(self, pins, head=""):
        write_files(self.top, {"store.toml": f'name = "work"\n{head}\n[pypi]\n{pins}\n'.encode()})

    def context(self, store=None):
        return (store or self.store).context(project=str(self.top), registries=self.registries)

    def lock(self, pins, head="", names=("pins",)):
        """Write the project and lock it. Returns the lock file's entries by name."""
        self.write(pins, head)
        with self.context() as context:
            api.lock(context, api.Request(names))
        (file,) = self.top.glob("locks/pins-*.lock")
        return {pin["name"]: pin for pin in json.loads(file.read_text())["packages"]}

    def steps(self, *names):
        """The run-time closure of `names`, by name."""
        with self.context() as context:
            return {step.name: step for step in closure(plan(context.catalogue, names), "run")}

    def moved(self, before, *names):
        """The names whose ids differ from those of the steps `before`."""
        return {n for n, step in self.steps(*names).items() if step.id != before[n].id}

    def __call__(self, *words, store=None, **options):
        return (store or self.store)(*words, cwd=self.top, **options)

    def python(self, code, *names, **options):
        return self("run", *names, "--", "python3", "-c", code, **options).stdout.strip()


@pytest.fixture
def project(store, web, tmp_path):
    return PinnedProject(store, web, tmp_path / "work")
