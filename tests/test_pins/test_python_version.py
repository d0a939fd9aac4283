"""A project chooses its Python, or builds its own."""

import json
import shutil

import pytest

from derivations.catalogue import BUILT_IN
from derivations.errors import InputError
from derivations.plan.plan_builds import plan
from store import api
from tests.support.driver import output_of, write_files
from tests.test_daily.test_new import add_sdist
from tests.test_imports.registries import add_conda, add_wheel


def refusal(project, head, name, platform=""):
    write_files(project.top, {"store.toml": head})
    with pytest.raises(InputError) as caught, project.context() as context:
        plan(context.catalogue, [name], platform)
    return caught.value.message


@pytest.mark.parametrize(
    ("head", "name", "said"),
    [
        ("python = 3.10", "gcc", "store.toml:1: "),
        ('python = "3.8"', "gcc", "store.toml:1: "),
        ('python = "3.11.4"', "gcc", "store.toml:1: "),
        ('python = "3.40"', "gcc", "no Python 3.40, only 3.9, 3.10, 3.11, 3.12, 3.13, 3.14, 3.15"),
        ('python = "3.11"', "py3-torch-rocm", "deb13_amd64_gcc14 has no Python 3.11, only 3.13"),
        ('python = "3.9"', "py3-torch", "Python 3.9 on el8_amd64_gcc13, only for 3.11, 3.12"),
        ('python = "3.11"', "py3-torch@2.11.0", "only for 3.12"),
        ("", "python3@3.11", "python3 3.11 does not exist for Python 3.12"),
    ],
)
def test_a_python_that_does_not_exist_is_refused_with_those_that_do(project, head, name, said):
    assert said in refusal(project, head, name)


def test_naming_the_platforms_own_python_moves_no_id(project):
    write_files(project.top, {"store.toml": ""})
    before = project.steps("py3-numpy")
    write_files(project.top, {"store.toml": 'python = "3.12"'})
    assert project.moved(before, "py3-numpy") == set()


def test_only_what_depends_on_python_is_locked_again(project, web):
    project.registries["conda"] = (web.url,)
    for version in ("3.11.1", "3.12.1"):
        add_conda(web, "python", version, {"share/python": version})
    add_conda(web, "setuptools", "81", {"share/setuptools": ""})
    project.store.recipe("wheels", toml='template = "pypi"\nimport.packages = ["old"]')
    for tag in ("cp311-none-any", "cp312-none-any"):
        add_wheel(web, "tagged", "1.0", {"tagged.py": ""}, ["old ; python_version<'3.12'"], tag)
    add_wheel(web, "old", "1.0", {"old.py": ""})
    # The real one has packages that this channel lacks.
    project.store.recipe("gcc-runtime", toml="bare = true")
    project.store.recipe("shell", toml="bare = true")
    names = ("pins", "wheels")
    pins = project.lock('tagged = "*"', 'python = "3.11"', names)
    assert (set(pins), pins["tagged"]["file"]) == (
        {"tagged", "old"},
        "tagged-1.0-cp311-none-any.whl",
    )
    locked = sorted(file.name.partition(".el8")[0] for file in project.top.glob("locks/*"))
    assert locked == ["pins-pypi", "python3-3.11", "wheels-1.0"]
    steps = project.steps(*names)
    assert steps["python3"].recipe.version == "3.11"
    assert steps["pypi+tagged"].derivation.platform.site_packages == "lib/python3.11/site-packages"

    # store.lock has been written by now, and must not take the change for an upgrade.
    project.write('tagged = "*"')
    with pytest.raises(InputError, match=r"another Python than 3\.12"):
        project.steps("pins")
    pins = project.lock('tagged = "*"')
    assert [pin["file"] for pin in pins.values()] == ["tagged-1.0-cp312-none-any.whl"]


def test_an_import_that_has_no_python_keeps_its_lock_file(project):
    write_files(project.top, {"store.toml": ""})
    pins = project.steps("gcc")["gcc"].pins
    write_files(project.top, {"store.toml": 'python = "3.9"'})
    assert project.steps("gcc")["gcc"].pins == pins != ()


def test_an_own_python_must_be_the_projects(project):
    write_files(project.store.recipes, {"python3.toml": 'name = "python3"\nversion = "3.9.14"'})
    assert "Python 3.12 on el8_amd64_gcc13, only for 3.9" in refusal(project, "", "python3")
    assert "python3.toml has no Python 3.11, only 3.9" in refusal(project, 'python = "3.11"', "gcc")


EXTENSION = {
    "PKG-INFO": "Name: mark\nVersion: 1.0\n",
    "setup.py": "from setuptools import *\n"
    "setup(name='mark', version='1.0', ext_modules=[Extension('mark', ['mark.c'])],\n"
    "      entry_points={'console_scripts': ['mark = mark:main']})",
    "mark.c": """#include <Python.h>
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "mark", OWN_PYTHON};
        PyMODINIT_FUNC PyInit_mark(void) { return PyModule_Create(&module); }""",
}
# In place of CPython's source: it installs the files of conda-forge's build, with a mark.
CONFIGURE = """#!/bin/sh
cat >Makefile <<END
all:
install:
\tsh install.sh
END
"""
INSTALL = """set -e
cd $PREBUILT_ROOT
tar -c --exclude=__pycache__ --exclude='site-packages/*' --exclude=idlelib --exclude='config-3*' \\
    --exclude='_tkinter*' --exclude='_test*' bin/python3 bin/python3.12 include/python3.12 \\
    lib/python3.12 lib/lib*.so* | tar -x --no-same-permissions -C $out
chmod -R u+w $out
find $out/lib -maxdepth 1 \\( -lname '*.store*' -o -name 'libt[ck]*' \\) -delete
python3 -O -m compileall -q $out/lib/python3.12/json
echo '#define OWN_PYTHON "ours"' >>$out/include/python3.12/Python.h
"""


def test_pins_are_built_on_the_projects_own_python(project, web, tmp_path):
    store = project.store
    prebuilt = 'template = "conda"\nimport.packages = ["python 3.12.*", "setuptools <82"]\n'
    prebuilt += 'seal.host-libraries = ["libX11.so.6"]'
    directory = store.recipe("prebuilt", toml=prebuilt, requires=["gcc-runtime"])
    lock = "{}.el8_amd64_gcc13.lock".format
    shutil.copy(f"{BUILT_IN}/python3/{lock('python3-3.12')}", directory / lock("prebuilt-1.0"))
    recipe = """
        name = "python3"
        version = "3.12.0"
        template = "cpython"
        build-requires = ["prebuilt"]
        source = [{ path = "src" }]
    """
    files = {"recipe.toml": recipe, "src/configure": CONFIGURE.encode(), "src/install.sh": INSTALL}
    write_files(store.recipes / "python3", files)
    # The template's setuptools and the build tools come from the real index.
    store.settings.write_text("")
    own = store.realise("python3")
    store("realise", "python-build-tools")
    store.settings.write_text(f'registries.pypi = ["{web.url}"]')
    add_sdist(web, "mark", "mark-1.0.tar.gz", EXTENSION)
    project.lock('mark = "*"')
    assert project.python("import mark; print(mark.__doc__)") == "ours"
    assert project.steps("pins")["python3"].path in str(own)
    assert list(own.glob("lib/python3.12/site-packages/setuptools/__pycache__/*.pyc"))
    # As `make install` leaves them, they would hold the place of the build.
    assert not list(own.glob("lib/python3.12/json/__pycache__/*.opt-1.pyc"))


@pytest.mark.large
@pytest.mark.parametrize("python", ["3.9", "3.10", "3.11", "3.13", "3.14", "3.15"])
def test_each_python_of_conda_forge_builds_a_package_and_runs_from_an_export(
    store, tmp_path, python
):
    head = f'python = "{python}"\npackages = ["py3-mark"]\n[pypi]\nmarkupsafe = "*"'
    top = write_files(tmp_path / "work", {"store.toml": head})
    files = EXTENSION | {"test_mark.py": "import mark\ndef test(): pass"}
    toml = """[build]\nsystem = "python"\ntest = true\nenvironment.CFLAGS = '-DOWN_PYTHON=NULL'"""
    store.recipe("py3-mark", files=files, toml=toml)
    with store.context(project=str(top)) as context:
        api.lock(context, api.Request(context.catalogue.project.packages))
    (lock,) = top.glob("locks/python-build-tools-*")
    assert json.loads(lock.read_text())["python"] == python
    code = "import mark, markupsafe._speedups, ssl, sys; print(*sys.version_info[:2], sep='.')"
    assert store("run", "--", "python3", "-c", code, cwd=top).stdout.strip() == python
    assert output_of(top / ".store-env/bin/python3", "-c", code) == python
    store("export", "--to", tmp_path / "tree", cwd=top)
    moved = (tmp_path / "tree").rename(tmp_path / "moved")
    assert output_of(moved / "bin/python3", "-c", code) == python
    output_of(moved / "bin/python3", "-m", "venv", "--system-site-packages", tmp_path / "venv")
    assert output_of(tmp_path / "venv/bin/python", "-c", code) == python
