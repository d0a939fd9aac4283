"""A wheel's files go where pip puts them."""

from types import SimpleNamespace

import pytest

from derivations.catalogue import Catalogue
from derivations.recipes.platforms import DEFAULT_PLATFORM
from store.errors import StoreError
from store.registries.pypi.unpack import unpack_wheel
from tests.test_imports.registries import add_wheel

FILE = "mytool-1.0-py3-none-any.whl"
POINTS = "mytool-1.0.dist-info/entry_points.txt"


@pytest.fixture
def install(tmp_path):
    def install(files):
        add_wheel(index := SimpleNamespace(files={}), "mytool", "1.0", files)
        (tmp_path / FILE).write_bytes(index.files[f"/files/{FILE}"])
        platform = Catalogue().platform(DEFAULT_PLATFORM)
        unpack_wheel(str(tmp_path / FILE), str(out := tmp_path / "out"), FILE, platform)
        found = (p for p in out.rglob("*") if p.is_file() and p.parent.suffix != ".dist-info")
        return {str(path.relative_to(out)): path.read_text() for path in found}

    return install


@pytest.mark.parametrize("data", ["mytool-1.0.data", "MyTool-1.0.data", "my_tool-1.0.0.data"])
def test_the_data_directory_is_found_however_it_is_spelt(install, data):
    files = {f"{data}/{name}": "" for name in ("scripts/run", "data/share/a", "purelib/m.py")}
    assert set(install(files)) == {"bin/run", "share/a", "lib/python3.12/site-packages/m.py"}


def test_of_scripts_with_one_name_the_last_entry_point_counts(install):
    points = "[console_scripts]\nrun = a:first\nrun = b:second [extra]\n[other]\nx = 1%\nx = 2\n"
    points += "[console_scripts]\nmore = c:third\n"
    found = install({POINTS: points, "mytool-1.0.data/scripts/more": "shipped"})
    assert set(found) == {"bin/run", "bin/more"}
    assert "from b import second" in found["bin/run"]
    assert "from c import third" in found["bin/more"]


@pytest.mark.parametrize(
    "files",
    [
        {POINTS: "[console_scripts]\nrun = module"},
        {POINTS: "[console_scripts]\nrun"},
        {"mytool-1.0.data": "a file"},
        {"MyTool-1.0.data/elsewhere/a": ""},
    ],
)
def test_a_wheel_that_pip_refuses_is_refused(install, files):
    with pytest.raises(StoreError, match=f"{FILE}: it is not a valid wheel"):
        install(files)


def test_the_installed_bytes_are_fixed(install, tmp_path):
    """They are part of the build rules, so no library may decide them."""
    files = {
        POINTS: "[gui_scripts]\nrun = a.b:C.main",
        "mytool-1.0.data/scripts/own": "#!pythonw -u\n1",
    }
    files |= {"m,n.py": "", "__pycache__/m.cpython-312.pyc": "stale"}
    assert install(files) == {
        "bin/own": "#!/usr/bin/python3\n1",
        "bin/run": "#!/usr/bin/python3\nimport sys\n\nfrom a.b import C\n\n"
        'if __name__ == "__main__":\n    sys.exit(C.main())\n',
        "lib/python3.12/site-packages/m,n.py": "",
    }
    info = "mytool-1.0.dist-info"
    rows = ["../../../bin/own", "../../../bin/run", '"m,n.py"']
    rows += [
        f"{info}/{n}" for n in ("INSTALLER", "METADATA", "RECORD", "WHEEL", "entry_points.txt")
    ]
    record = tmp_path / f"out/lib/python3.12/site-packages/{info}/RECORD"
    assert record.read_bytes() == "".join(f"{row},,\n" for row in rows).encode()


def test_a_wheel_built_from_source_is_installed_by_the_same_rules(store):
    points = "[console_scripts]\nrun = a:first\nrun = b:second [extra]\n[other]\nx = 1%\nx = 2\n"
    files = {
        POINTS: points,
        "MyTool-1.0.data/scripts/run": "shipped",
        "MyTool-1.0.data/data/share/a": "",
    }
    add_wheel(index := SimpleNamespace(files={}), "mytool", "1.0", files)
    code = "import sys, install_project as p; p.install(*sys.argv[1:])"
    script = f"python3 -P -c '{code}' {FILE} $out $site_packages"
    source = {FILE: index.files[f"/files/{FILE}"]}
    store.recipe(
        "built-wheel", script, files=source, requires=["python3"], tools=["python-build-tools"]
    )
    path = store.realise("built-wheel")
    assert (path / "share/a").exists() and "from b import second" in (path / "bin/run").read_text()


def test_a_recipe_that_would_replace_a_wheel_with_nothing_is_named(store):
    script = "rm -rf $out/$site_packages; touch $out/library"
    store.recipe("bindings-removed", script, files={"a": ""})
    assert "add `provides.pypi = []`" in store("realise", "bindings-removed").stderr
