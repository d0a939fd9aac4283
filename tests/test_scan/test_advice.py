"""What `store scan` tells the user to do about a finding must work."""

import json

import pytest
from msgspec.structs import replace

from derivations.catalogue import BUILT_IN
from derivations.derivation import closure
from derivations.plan.plan_builds import plan
from store import api
from store.explain.names_in_security_advisories import Software
from store.objects.manifest import Provenance, about_of, describe
from store.scan.advise_fix import advice
from store.scan.choose_paths_to_scan import Scanned
from store.verify.read_store_path_files import PathFiles
from tests.test_daily.test_new import add_sdist
from tests.test_imports.registries import add_conda, add_wheel, importing
from tests.test_pins.conftest import PinnedProject
from tests.test_scan.advisories import advisory, database


@pytest.fixture
def osv(tmp_path):
    return database(tmp_path / "osv", advisory("A-1", "PyPI", "leaky", "introduced 0", "fixed 2"))


@pytest.fixture
def project(store, web, tmp_path):
    for version in ("1", "2"):
        add_wheel(web, "leaky", version, {})
    add_wheel(web, "user", "1", {}, ["leaky"])
    return PinnedProject(store, web, tmp_path / "work")


def advised(store, osv, *names):
    done = store("scan", *names, "--advisories", osv, "--json", code=1)
    (finding,) = json.loads(done.stdout)["findings"]
    return finding["command"]


def test_a_bound_that_holds_a_pin_back_is_named_before_the_command(project, osv):
    project.lock('Leaky = "==1"')
    project("realise")
    edit, _, command = advised(project, osv).partition(", then run: ")
    assert edit == f"let {project.top}/store.toml allow leaky 2 (it has `Leaky==1`)"
    project.lock('Leaky = "<3"')
    assert advised(project, osv) == command
    project(*command.split()[1:])
    project("realise")
    project("scan", "--advisories", osv)


def test_a_preference_that_holds_a_pin_back_is_named(project, osv):
    project.lock('user = "*"\n[pypi-options]\nprefer = ["leaky<2"]')
    project("realise")
    assert "(it has `leaky<2`)" in advised(project, osv)


def test_a_pin_with_its_own_source_needs_another_source(project, web, osv):
    project.lock(f'leaky.url = "{web.url}/files/leaky-1-py3-none-any.whl"')
    project("realise")
    assert "(it has a source of its own for leaky)" in advised(project, osv)


@pytest.mark.parametrize(
    ("package", "spec", "expected"),
    [
        ("leaky", "leaky=1", "(it has `leaky=1`), then run: store lock held --update leaky"),
        # No pin is called leaky, so `--update leaky` would fail.
        ("bundle", "bundle", "store lock held --update-all"),
    ],
)
def test_an_import_is_updated_by_its_own_recipe(store, web, osv, package, spec, expected):
    add_conda(web, package, "1", {"lib/python3.12/site-packages/leaky-1.dist-info/RECORD": ""})
    importing(store, "held", "conda", [spec], more="bare = true")
    store.settings.write_text(f'registries.conda = ["{web.url}"]')
    store("lock", "held")
    store.realise("held")
    assert advised(store, osv, "held").endswith(expected)


def test_a_project_that_a_recipe_also_installs_does_not_give_it_a_version(store, osv):
    info = "$out/lib/python3.12/site-packages/leaky-1.dist-info"
    store.recipe("installs-another", f"mkdir -p {info}; touch {info}/RECORD")
    store.realise("installs-another")
    assert advised(store, osv, "installs-another") == "store bump installs-another VERSION"


def advice_for_plan(context, top, name):
    """The advice for the package `name` below `top`, which is planned and not built."""
    (step,) = (step for step in closure(plan(context.catalogue, [top])) if step.name == name)
    manifest = describe(step.derivation, {}, Provenance("built"))
    files = PathFiles("", replace(manifest, about=about_of(step)), {}, print)
    path, software = Scanned(files, [name], step, None, ()), Software(name, "1", ())
    return advice(context.catalogue, path, software, "2", ())[0]


def test_an_imports_pin_that_is_built_from_source_is_locked_and_not_bumped(store, web):
    files = {
        "PKG-INFO": "Metadata-Version: 2.2\nName: leaky\nVersion: 1\n",
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "own"\n',
    }
    add_sdist(web, "leaky", "leaky-1.tar.gz", files)
    importing(store, "sourced", "pypi", ["leaky<2"], requires=["python3"])
    with store.context(registries={"pypi": (web.url,)}) as context:
        api.lock(context, api.Request(["sourced"]))
        told = advice_for_plan(context, "sourced", "sourced+leaky")
    assert told.endswith("(it has `leaky<2`), then run: store lock sourced --update leaky")


def test_a_recipe_of_the_catalogue_is_copied_before_it_is_bumped(store):
    with store.context() as context:
        told = advice_for_plan(context, "model-gpu", "model-gpu")
    assert told.startswith(f"copy {BUILT_IN}/") and told.endswith("run: store bump model-gpu 2")
