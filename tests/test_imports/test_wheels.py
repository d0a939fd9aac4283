"""A wheel's files go where pip puts them."""

from types import SimpleNamespace

import pytest

from derivations.catalogue import Catalogue
from derivations.recipes.platforms import DEFAULT_PLATFORM
from store.errors import StoreError
from store.imports.wheels import unpack_wheel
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
