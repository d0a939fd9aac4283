"""Whichever input of a layer changes, a store with the old layer makes what a fresh one does."""

from types import SimpleNamespace

import pytest

from derivations.recipes.lockfile import Pin, render_lock
from derivations.recipes.recipe import Import
from store import api
from tests.support.driver import Driver, write_files
from tests.test_imports.registries import add_conda, add_wheel, sha256

EL8, DEB13 = "el8_amd64_gcc13", "deb13_amd64_gcc14"
PACKAGES = "lib/python3.12/site-packages"
# Python 3.12's magic number and a header that sealing replaces.
HEADER = b"\xcb\r\r\n" + bytes(12)


def write_import(store, web, registry, file, data, platform=EL8, more="bare = true"):
    """Make the recipe `pinned` an import of `data`, which the registry serves as `file`."""
    web.files[f"/{file}" if registry == "conda" else f"/files/{file}"] = data
    web.files["/one/"] = f'<a href="../files/{file}">{file}</a>'.encode()
    table = f'import = {{ registry = "{registry}", packages = ["one"] }}'
    lock = render_lock(Import(registry, ("one",)), [Pin("one", "1", file, sha256(data))])
    recipe = f'name = "pinned"\nversion = "1"\n{more}\n{table}'
    write_files(store.recipes, {"pinned.toml": recipe, f"pinned-1.{platform}.lock": lock})


def imported(store, web, platform=EL8):
    with store.context(registries=dict.fromkeys(("conda", "pypi"), (web.url,))) as context:
        (path,) = api.realise(context, api.Request(["pinned"], platform))
        return dict(path.tree)


def archive(add, files):
    add(index := SimpleNamespace(files={}), "one", "1", files)
    return next(iter(index.files.values()))


@pytest.mark.parametrize(("text", "platform"), [("second", EL8), ("first", DEB13)])
def test_an_unpacked_archive(empty_store, web, tmp_path, text, platform):
    """The file keeps its name. Its bytes change, or the Python for which it is unpacked."""

    def write(text, platform):
        data = archive(add_wheel, {"one.txt": text})
        write_import(empty_store, web, "pypi", "one-1-py3-none-any.whl", data, platform)

    write("first", EL8)
    first = imported(empty_store, web)
    write(text, platform)
    fresh = Driver(tmp_path / "fresh", empty_store.cache, tmp_path)
    assert imported(empty_store, web, platform) == imported(fresh, web, platform) != first


def test_a_wheel_whose_name_is_spelt_otherwise(empty_store, web, tmp_path):
    data = archive(add_wheel, {"one-1.data/headers/one.h": ""})
    write_import(empty_store, web, "pypi", "one-1-py3-none-any.whl", data)
    imported(empty_store, web)
    write_import(empty_store, web, "pypi", "One-1-py3-none-any.whl", data)
    fresh = Driver(tmp_path / "fresh", empty_store.cache, tmp_path)
    assert (tree := imported(empty_store, web)) == imported(fresh, web)
    assert "include/python3.12/one/one.h" in tree


def test_the_bytecode_of_changed_sources(new_store, web):
    """Each package has a layer of its own, and one kind of change."""

    def write(number):
        files = {
            f"{PACKAGES}/edited/a.py": f"VALUE = {number}",
            f"{PACKAGES}/renamed/a{number}.py": "",
            f"{PACKAGES}/shipped/a.py": "",
            f"{PACKAGES}/shipped/__pycache__/a.cpython-312.pyc": HEADER + b"code %d" % number,
        }
        needs = 'requires = ["python3"]'
        write_import(used, web, "conda", "one-1-0.conda", archive(add_conda, files), more=needs)

    used = new_store("python3", "shell")
    write(1)
    imported(used, web)
    write(2)
    assert (tree := imported(used, web)) == imported(new_store("python3", "shell"), web)
    assert len([name for name in tree if name.endswith(".pyc")]) == 3


def test_the_bytecode_of_another_python(new_store, web):
    """A second real Python would take long to import, so this one only writes its own name."""

    def write(word):
        python = f"#!/usr/bin/bash\necho {word} >/build/__pycache__/0.cpython-312.pyc"
        used.recipe("mock-python", "mkdir $out/bin; cp python3 $out/bin", files={"python3": python})

    used, data = new_store("shell"), archive(add_conda, {f"{PACKAGES}/a.py": ""})
    write_import(used, web, "conda", "one-1-0.conda", data, more='requires = ["mock-python"]')
    write("first")
    first = imported(used, web)
    write("second")
    assert imported(used, web) == imported(new_store("shell"), web) != first
