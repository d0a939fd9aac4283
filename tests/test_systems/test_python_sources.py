"""The system `python` on projects that are out of the ordinary."""

import json

import pytest

from derivations.catalogue import Catalogue
from derivations.plan.plan_builds import plan
from tests.test_daily.test_new import add_sdist
from tests.test_imports.registries import add_wheel
from tests.test_pins.test_sources import commit, git
from tests.test_systems.test_building import BACKENDS

SYSTEM = "build.system = 'python'"


def tools_of(store, name):
    (step,) = plan(Catalogue([str(store.recipes)]), [name])
    return {tool.name for tool in step.needs("build")}


def test_cmake_is_brought_only_where_it_is_asked_for(store):
    files = {"pyproject.toml": "[build-system]\nrequires = ['setuptools', 'cmake>=3']"}
    store.recipe("py3-wants-cmake", files=files, toml=SYSTEM)
    assert not tools_of(store, "py3-wants-cmake") & {"cmake", "ninja", "patchelf"}
    assert 'build-requires = ["cmake"]' in store("realise", "py3-wants-cmake", code=1).stderr


@pytest.mark.large
@pytest.mark.parametrize(
    ("backend", "tool"), [("mesonpy", "ninja"), ("scikit_build_core.build", "cmake")]
)
def test_a_backend_that_lacks_its_program_names_the_line_to_add(store, backend, tool):
    project = f"""\
        build-system = {{ requires = [], build-backend = "{backend}" }}
        project = {{ name = "answer", version = "1.0" }}
        """
    store.recipe("py3-lacking", files=BACKENDS[backend] | {"pyproject.toml": project}, toml=SYSTEM)
    assert f'build-requires = ["{tool}"' in store("realise", "py3-lacking", code=1).stderr


def test_a_pinned_source_gets_its_setup_requires_and_its_programs(store, web):
    store.settings.write_text(f'registries.pypi = ["{web.url}"]')
    add_wheel(web, "helper", "1.0", {"helper.py": ""})
    setup = """\
import setuptools, subprocess
EARLY = ["helper"]
setuptools.setup(name="old", version="1.0", setup_requires=EARLY, py_modules=["old"])
import helper
subprocess.run(["cmake", "--version"], check=True)
"""
    files = {"PKG-INFO": "Name: old\nVersion: 1.0\n", "setup.py": setup, "old.py": ""}
    add_sdist(web, "old", "old-1.0.tar.gz", files)
    store.recipe("old-pins", toml='template = "pypi"\nimport.packages = ["old"]')
    with open(store("lock", "old-pins").stdout.strip()) as lock:
        (pin,) = json.load(lock)["packages"]
    assert ([tool["name"] for tool in pin["build"]], pin["programs"]) == (["helper"], ["cmake"])
    store("run", "old-pins", "--", "python3", "-c", "import old")


def test_the_error_of_a_failed_build_ends_with_that_builds_own_output(store):
    setup = """\
import sys
if "bdist_wheel" in sys.argv:
    sys.exit("the true cause")
print("chatter\\n" * 40)
"""
    store.recipe("py3-chatty", files={"setup.py": setup}, toml=SYSTEM)
    said = store("realise", "py3-chatty", code=1).stderr
    assert "the true cause" in said and "chatter" not in said


def from_git(store, top, files):
    """Write a recipe for version 1.0, from a repository that has the tag v1.0."""
    digest = commit(top, files)
    git(top, "tag", "-am", "one", "v1.0")
    source = f'source = [{{ git = "file://{top}", commit = "{digest}" }}]'
    store.recipe(f"py3-{top.name}", toml=f"{source}\n{SYSTEM}")


def test_a_version_that_git_could_not_give_is_an_error(store, tmp_path):
    setup = """\
        import setuptools, subprocess
        has_failed, tag = subprocess.getstatusoutput("git describe")
        setuptools.setup(name="described", version="0+unknown" if has_failed else tag)
        """
    from_git(store, tmp_path / "described", {"setup.py": setup})
    said = store("realise", "py3-described", code=1).stderr
    assert "calls itself 0+unknown, and the recipe says 1.0" in said


def test_setuptools_scm_is_given_the_recipes_version(store, tmp_path):
    project = """\
        build-system.requires = ["setuptools", "setuptools-scm"]
        project = { name = "tagged", dynamic = ["version"] }
        [tool.setuptools_scm]
        """
    from_git(store, tmp_path / "tagged", {"pyproject.toml": project, "tagged.py": ""})
    assert list(store.realise("py3-tagged").glob("lib/*/site-packages/tagged-1.0.dist-info"))


@pytest.mark.parametrize(
    "platform", ["el8_amd64_gcc13", pytest.param("deb13_amd64_gcc14", marks=pytest.mark.large)]
)
def test_a_project_that_python_itself_holds_is_found_before_that_one(store, platform):
    project = """\
        build-system = { requires = [], build-backend = "flit_core.buildapi" }
        project = { name = "setuptools", version = "1.0", description = "ours" }
        """
    files = {"pyproject.toml": project, "setuptools/__init__.py": '"ours"'}
    store.recipe("py3-setuptools", files=files, toml=f"platform = '{platform}'\n{SYSTEM}")
    code = "import setuptools, importlib.metadata as m\n"
    code += "print(setuptools.__doc__, m.version('setuptools'))"
    assert store("run", "py3-setuptools", "--", "python3", "-c", code).stdout == "ours 1.0\n"
