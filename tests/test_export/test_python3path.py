"""CMS's way to load a Python package: its own init script, and then `python3`."""

from pathlib import Path

import pytest

from tests.support.driver import Driver, write_files
from tests.support.exports import export_to

SITE = "lib/python3.12/site-packages"
LOW = """
    mkdir -p $out/lib/$(basename $(echo /usr/lib/python3.1?))/site-packages/beside
    cd $out/lib/python3*/site-packages
    echo beside >low.pth
    echo 'N = 6' >beside/low.py
"""
HIGH = """
    mkdir -p $out/lib/$(basename $(echo /usr/lib/python3.1?))/site-packages
    echo 'import low, ssl; N = low.N * 7' >$(echo $out/lib/python3*/site-packages)/high.py
"""
USE = "python3 -c 'import high, sys; print(high.N, sys.version_info.minor)'"


@pytest.fixture(scope="module")
def packages(shared_root, shared_cache, tmp_path_factory):
    store = Driver(shared_root, shared_cache, tmp_path_factory.mktemp("python3path"))
    store.recipe("py3-low", LOW, requires=["python3"])
    store.recipe("py3-high", HIGH, requires=["py3-low"])
    return store


@pytest.fixture(scope="module")
def tree(packages, tmp_path_factory):
    directory = tmp_path_factory.mktemp("tree")
    first = export_to(packages, directory / "first", "py3-high", link=True)
    return first.rename(directory / "moved here")


def own_init(tree, name):
    return next(tree.glob(f"*/*/{name}/*/etc/profile.d/init.sh"))


def test_a_package_imports_after_its_own_init_script(host, tree):
    init = own_init(tree, "py3-high")
    assert host("sh", "-c", f'. "$0"; {USE}', init) == "42 12"
    assert host("tcsh", "-fc", f"source $S:q; {USE}", S=init.with_suffix(".csh")) == "42 12"
    said = host.run("sh", "-c", '. "$0"; python3 -E -c "import high"', init, code=1)
    assert "ModuleNotFoundError" in said.stderr


@pytest.mark.large
def test_it_does_on_a_platform_with_its_own_loader(host, packages, tmp_path):
    tree = export_to(packages, tmp_path / "first", "py3-high", platform="deb13_amd64_gcc14")
    init = own_init(tree.rename(tmp_path / "moved"), "py3-high")
    assert host("sh", "-c", f'. "$0"; {USE}', init) == "42 13"


@pytest.mark.large
def test_it_does_after_the_install_script_of_an_area_with_no_view(host, packages, tmp_path):
    packages("publish", "py3-high", "--to", area := tmp_path / "area")
    script = f'sh "$0/install.sh" mine >/dev/null; . mine/init.sh; {USE}'
    assert host("sh", "-c", script, area) == "42 12"
    packages("verify", area)


@pytest.mark.parametrize("python", ["bin/python3", "el8*/*/python3/*/bin/python3"])
def test_the_order_holds_and_another_pythons_packages_are_passed_over(host, tree, python):
    places = ["lib/python3.9/site-packages", f"{SITE}/scram_cuda", SITE]
    files = {f"{place}/which.py": f"print({place!r})" for place in places}
    # It replaces a package that comes with Python, but not one of the standard library.
    files |= {f"{SITE}/setuptools.py": "print('mine')", f"{SITE}/json.py": "print('wrong')"}
    write_files(host.folder, files)
    search = ":".join(str(host.folder / place) for place in places)
    code = "import which, json, setuptools"
    said = host(next(Path(tree).glob(python)), "-Bc", code, PYTHON3PATH=search)
    assert said.split() == [f"{SITE}/scram_cuda", "mine"]


@pytest.mark.large
def test_a_views_packages_do_not_reach_another_stacks_python(host, packages, tree, tmp_path):
    other = export_to(packages, tmp_path / "other", "py3-low", link=True)
    code = "import importlib.util as u; print(u.find_spec('high'))"
    assert (
        host("sh", "-c", f'. "$0/init.sh"; "$1" -c "{code}"', tree, other / "bin/python3") == "None"
    )


@pytest.mark.large
def test_a_module_from_debian_gets_its_own_libraries(host, packages, tmp_path):
    toml = 'template = "debian"\nimport.packages = ["python3-yaml"]'
    packages.recipe("py3-yaml", toml=toml, requires=["python3"])
    packages("lock", "py3-yaml")
    tree = export_to(packages, tmp_path / "tree", "py3-yaml", link=True)
    code = "import yaml._yaml; print(open('/proc/self/maps').read())"
    maps = host("sh", "-c", f'. "$0"; python3 -c "{code}"', own_init(tree, "py3-yaml"))
    libraries = [line.split()[-1] for line in maps.splitlines() if "libyaml" in line]
    assert libraries and all(file.startswith(str(tree)) for file in libraries)
