"""Whichever input of a solver changes, a machine that has notes solves as a new machine does."""

from dataclasses import dataclass, field
from pathlib import Path

import pytest
from msgspec.structs import replace

from derivations.plan.already_installed_packages import Holding
from derivations.recipes.lockfile import Pin
from derivations.recipes.pin_requests_for_platform import PinChoice, PinChoices
from derivations.recipes.recipe import Import, Recipe
from store import api
from store.registries.interface import registry_named
from store.registries.solver_result_cache import solve
from store.registries.solver_types import Problem, UnsolvableError
from tests.support.archives import tar_of
from tests.support.driver import Driver, write_files
from tests.support.servers import WebServer, serving
from tests.test_imports.registries import DebianArchive, add_conda, add_wheel, sha256

OURS = Recipe("ours", "1")


@dataclass
class Machine:
    """The `problem` and the `settings` of the next solving, and the index that they name."""

    store: Driver
    web: WebServer
    problem: Problem
    settings: dict = field(default_factory=dict)

    def change(self, **fields):
        self.problem = replace(self.problem, **fields)

    def solved(self, cache):
        settings = self.settings | {"cache": str(self.store.cache / cache)}
        with self.store.context(**settings) as context:
            try:
                return solve(context, registry_named(self.problem.request.registry), self.problem)
            except UnsolvableError as error:
                return str(error)

    def solve_first(self):
        """Solve, and prefer the pins from now on, as a lock file would."""
        self.first = self.solved("used")
        self.change(preferred={pin.name: pin for pin in self.first.pins})

    def require_as_on_a_new_machine(self):
        assert self.solved("used") == self.solved("fresh") != self.first


def fill(web, word=""):
    """`top` has a wheel for each Python, and needs `low`, which has two versions and a source."""
    for tag in ("cp311-none-any", "cp312-none-any"):
        add_wheel(web, "top", "1", {"word": word}, ["low"], tag)
    for name, version in (("low", "1"), ("low", "2"), ("other", "1"), ("tool", "1")):
        add_wheel(web, name, version, {"word": word})
    declared = 'project = { name = "low", version = "2" }\nbuild-system.requires = ["tool"]'
    web.files["/files/low-2.tar.gz"] = data = tar_of({"low-2/pyproject.toml": declared}, "gz")
    link = f'<a href="../files/low-2.tar.gz#sha256={sha256(data)}">low-2.tar.gz</a>'
    web.files["/low/"] += link.encode()


@pytest.fixture
def machine(empty_store, web):
    fill(web)
    with empty_store.context() as context:
        platform = context.catalogue.platform()
    # A warning about the extra has the recipe's name.
    problem = Problem("pins", Import("pypi", ("top[absent]",)), platform)
    registries = dict.fromkeys(("conda", "debian", "pypi"), (web.url,))
    return Machine(empty_store, web, problem, {"registries": registries})


def with_older_low(machine):
    data = machine.web.files[f"/files/{(file := 'low-1-py3-none-any.whl')}"]
    return machine.problem.preferred | {"low": Pin("low", "1", file, sha256(data))}


def after_a_yank(machine):
    machine.web.files["/low/"] = machine.web.files["/low/"].replace(b'">', b'" data-yanked="">')
    return True


# For each field of the problem, another value.
CHANGES = {
    "name": lambda machine: "renamed",
    "request": lambda machine: Import("pypi", ("top[absent]", "other")),
    "platform": lambda machine: machine.problem.platform.with_python("3.11"),
    "held": lambda machine: {("pypi", "low"): Holding("low", "2", OURS)},
    "preferred": with_older_low,
    "refresh": after_a_yank,
    "choices": lambda machine: PinChoices({"top": PinChoice(omit=("low",))}),
    "unfit": lambda machine: frozenset({"low-2-py3-none-any.whl"}),
}


@pytest.mark.parametrize("name", Problem.__struct_fields__)
def test_each_field_of_the_problem(machine, name):
    machine.solve_first()
    machine.change(**{name: CHANGES[name](machine)})
    machine.require_as_on_a_new_machine()


@pytest.mark.parametrize("setting", ["registries", "mirrors", "indexes"])
def test_each_setting_that_names_an_index(machine, web, setting):
    if setting == "indexes":
        machine.settings["indexes"] = {"lab": web.url}
        machine.change(choices=PinChoices({"low": PinChoice(index="lab")}))
    machine.solve_first()
    with serving(WebServer()) as other:
        fill(other, "other bytes")
        machine.settings[setting] = {
            "registries": {"pypi": (other.url,)},
            "mirrors": {web.url: (other.url,)},
            "indexes": {"lab": other.url},
        }[setting]
        machine.require_as_on_a_new_machine()


def test_the_build_system_of_sources(machine):
    machine.change(choices=PinChoices({"low": PinChoice(no_binary=True)}))
    machine.solve_first()
    system = 'script = "true"\nmeets = ["tool"]'
    write_files(machine.store.recipes, {"systems/python.toml": system})
    machine.require_as_on_a_new_machine()


def test_a_wheel_that_is_uploaded_again_with_other_needs(machine, web):
    machine.first = machine.solved("used")
    del web.files["/top/"]
    add_wheel(web, "top", "1", {}, ["other"], "cp312-none-any")
    machine.require_as_on_a_new_machine()


def test_a_conda_package_of_one_name_with_other_python_projects(machine, web):
    def hold(project):
        file = f"lib/python3.12/site-packages/{project}-1.dist-info/METADATA"
        metadata = {file: f"Name: {project}\nVersion: 1"}
        add_conda(web, "bundle", "1", metadata, build="py_0")
        file = "linux-64/bundle-1-py_0.conda"
        pin = Pin("bundle", "1", file, sha256(web.files[f"/{file}"]))
        machine.change(held={("conda", "bundle"): Holding("bundle", "1", OURS, pin)})

    hold("other")
    machine.solve_first()
    hold("low")
    machine.require_as_on_a_new_machine()


@pytest.mark.parametrize("changed", ["index", "suite"])
def test_the_parsed_index_of_debian(machine, web, gpg_home, changed):
    archive = DebianArchive(web, gpg_home, ["trixie", "sid"])
    for suite in ("trixie", "sid"):
        archive.add(suite, "tool", "1", {})
    archive.publish()
    machine.settings["debian_keyring"] = f"{gpg_home}/keyring.gpg"
    platform = replace(machine.problem.platform, debian_suites=("trixie",))
    machine.change(request=Import("debian", ("tool",)), platform=platform)
    machine.first = machine.solved("used")
    if changed == "index":
        archive.add("trixie", "tool", "2", {})
    else:
        # The index of sid is the one that trixie had.
        archive.stanzas["trixie"] = ""
        machine.change(platform=replace(platform, debian_suites=("trixie", "sid")))
    archive.publish()
    machine.require_as_on_a_new_machine()


@pytest.mark.parametrize(
    ("file", "more"),
    [
        ("pyproject.toml", 'project.dependencies = ["other"]'),
        ("pyproject.toml", 'tool.hatch.build.hooks.custom.dependencies = ["other"]'),
        ("setup.py", 'setup(setup_requires=["other"])'),
        ("setup.cfg", "[options]\nsetup_requires = other"),
    ],
)
def test_what_the_directory_of_a_pin_declares(machine, tmp_path, file, more):
    def locked(cache):
        settings = machine.settings | {"cache": str(tmp_path / cache), "project": str(top)}
        with machine.store.context(**settings) as context:
            (written,) = api.lock(context, api.Request(["pins"]))
        return Path(written).read_text()

    declared = 'project.name = "own"\nproject.version = "1"\nbuild-system.requires = ["tool"]\n'
    files = {"store.toml": 'pypi.own.path = "own"', "own/pyproject.toml": declared}
    top = write_files(tmp_path / "project", files)
    first = locked("used")
    with open(top / "own" / file, "a") as stream:
        stream.write(more)
    assert locked("used") == locked("fresh") != first
