"""Python finds a closure's packages as an installed one does, and others can be put on top."""

import json
import subprocess
import sys
import zipfile

import pytest

from tests.support.driver import output_of, write_files
from tests.support.trees import KINDS, tree_of

DEB13 = pytest.param("deb13_amd64_gcc14", marks=pytest.mark.large)
TELL = """#!/usr/bin/env python3
import json, os, subprocess, sys, by_pth, low
child = subprocess.check_output([sys.executable, "-I", "-c", "import low; print(low.WHO)"])
leaked = [name for name in os.environ if name in ("PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH")]
print(json.dumps([os.path.basename(sys.argv[0]), low.WHO, child.decode().strip(), leaked]))
"""
WRAPPED = """#!/bin/sh
'''exec' "PYTHON/bin/python3" "$0" "$@"
' '''
import low; print(low.WHO)
"""
BACKEND = """
import os, zipfile
def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    with zipfile.ZipFile(f"{wheel_directory}/mine-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("mine.pth", os.getcwd())
        about = "Metadata-Version: 2.1\\nName: mine\\nVersion: 1"
        wheel.writestr("mine-1.dist-info/METADATA", about)
        wheel.writestr("mine-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr("mine-1.dist-info/RECORD", "")
    return "mine-1-py3-none-any.whl"
"""


@pytest.fixture(scope="module", params=["el8_amd64_gcc13", DEB13])
def snakes(request, module_store):
    store, on = module_store, f'platform = "{request.param}"\n'
    files = {"low.py": "WHO = 'ours'", "low.pth": "extra", "extra/by_pth.py": ""}
    script = "mkdir -p $out/$site_packages; cp -r . $out/$site_packages"
    store.recipe("py-low", script, files=files, requires=["python3"], toml=on)
    script = 'sed -i "s|PYTHON/|$PYTHON3_ROOT/|" wrapped; install -Dt $out/bin tell wrapped'
    check = """check.script = '''tell | grep -F '"ours", "ours", []' '''"""
    files = {"tell": TELL, "wrapped": WRAPPED}
    store.recipe("py-top", script, files=files, requires=["py-low"], toml=on + check)
    return store


@pytest.fixture(scope="module", params=KINDS)
def top(request, snakes, tmp_path_factory):
    return tree_of(request.param, snakes, "py-top", tmp_path_factory.mktemp("tree"))


@pytest.fixture
def python(top):
    if not (top / "bin/python3").exists():
        pytest.skip("a store path has only its own programs")
    return top / "bin/python3"


@pytest.fixture
def project(tmp_path):
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    files = {"pyproject.toml": system, "backend.py": BACKEND, "mine.py": "from low import WHO"}
    return write_files(tmp_path / "project", files)


def test_a_script_and_its_children_find_packages_and_inherit_nothing(top):
    assert json.loads(output_of(top / "bin/tell")) == ["tell", "ours", "ours", []]
    assert output_of(top / "bin/wrapped") == "ours"


def test_a_package_in_the_users_home_replaces_none_of_ours_and_is_named(top, tmp_path):
    for version in ("3.12", "3.13"):
        write_files(tmp_path / f".local/lib/python{version}/site-packages", {"low.py": "WHO = 0"})
    done = subprocess.run(
        top / "bin/wrapped", env={"HOME": tmp_path}, capture_output=True, text=True
    )
    assert done.stdout == "ours\n"
    assert done.stderr.count("site-packages/low.py is not used") == 1


def test_the_prefix_is_the_whole_tree(python):
    code = """if True:
        import os, sys, sysconfig
        assert sys.prefix == sys.base_prefix and os.path.isfile(f"{sys.prefix}/bin/tell")
        assert sysconfig.get_path("include").startswith(sys.prefix)
        assert sysconfig.get_config_var("prefix") == sys.prefix
        assert os.path.isfile(f"{sysconfig.get_path('include')}/Python.h")
        for name in ("INCLUDEPY", "LIBDIR", "LIBPL"):
            directory = sysconfig.get_config_var(name)
            assert directory.startswith(sys.prefix) and os.path.isdir(directory), name
    """
    output_of(python, "-c", code)


def test_zipfile_packs_a_file_in_any_time_zone(top, tmp_path):
    code = "import sys, zipfile; zipfile.ZipFile(sys.argv[1], 'w').write(sys.argv[2], 'tell')"
    output_of(sys.executable, "-c", code, tmp_path / "zip", top / "bin/tell", env={"TZ": "AOE12"})
    assert zipfile.ZipFile(tmp_path / "zip").getinfo("tell").date_time[0] == 1980


def test_a_virtual_environment_rests_on_the_tree(python, tmp_path):
    output_of(python, "-m", "venv", "--without-pip", "--system-site-packages", tmp_path / "venv")
    code = "import low, ssl, sys; print(sys.prefix)"
    assert output_of(tmp_path / "venv/bin/python", "-c", code) == f"{tmp_path}/venv"


@pytest.mark.large
def test_pip_installs_into_a_virtual_environment(python, project, tmp_path):
    output_of(python, "-m", "venv", "--system-site-packages", venv := tmp_path / "venv")
    output_of(venv / "bin/pip", "install", "--no-index", "-e", project, env={"HOME": tmp_path})
    assert output_of(venv / "bin/python", "-c", "import mine; print(mine.WHO)") == "ours"


@pytest.mark.large
def test_pip_installs_into_the_users_home(python, project, tmp_path):
    home = {"HOME": tmp_path}
    output_of(python.with_name("pip"), "install", "--no-index", "--user", "-e", project, env=home)
    assert output_of(python, "-c", "import mine; print(mine.WHO)", env=home) == "ours"


def test_gc_keeps_a_virtual_environments_python_while_it_is_rooted(new_store, tmp_path):
    store = new_store("python3")
    store("root", "add", "python3")
    store("run", "python3", "--", "python3", "-m", "venv", "--without-pip", tmp_path / "venv")
    store("gc", "--older-than", "0s", "--only", "store")
    assert output_of(tmp_path / "venv/bin/python", "-c", "import ssl; print(1)") == "1"
    store("root", "remove", "python3")
    store("gc", "--older-than", "0s", "--only", "store")
    assert not list(store.root.glob(".store/views/*"))
