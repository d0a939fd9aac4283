"""Search paths do not grow with the closure."""

import pytest

from store import api
from tests.support.driver import output_of

LEAF = """
    mkdir -p $out/lib/pkgconfig $out/lib/cmake/NAME
    printf 'prefix=%s\\nName: x\\nDescription: x\\nVersion: 1\\n' $out >$out/lib/pkgconfig/NAME.pc
    echo "set(NAME_AT $out)" >$out/lib/cmake/NAME/NAMEConfig.cmake
"""
TOP = """
    test ${#PKG_CONFIG_PATH} -lt 10000 && test ${#CMAKE_PREFIX_PATH} -lt 10000
    mkdir $out/share
    realpath $(pkg-config --variable=prefix leaf000) >$out/share/by-pkg-config
    cmake -B build -G Ninja >/dev/null
    realpath $(<build/at) >$out/share/by-cmake
    echo 'int main() {}' | cc -xc - -o $out/linked
"""
PROJECT = """
    cmake_minimum_required(VERSION 3.21)
    project(top NONE)
    find_package(leaf000 REQUIRED)
    file(WRITE ${CMAKE_BINARY_DIR}/at ${leaf000_AT})
"""


@pytest.mark.parametrize("count", [3, pytest.param(700, marks=pytest.mark.large)])
def test_a_build_and_a_view_find_each_of_many_packages(store, count, monkeypatch):
    if count == 3:
        monkeypatch.setattr("store.stage.cmake_and_pkgconfig_paths._NAMED", 1)
    names = [f"leaf{number:03}" for number in range(count)]
    for name in names:
        store.recipe(name, LEAF.replace("NAME", name))
    tools = ["cmake", "gcc", "ninja", "pkg-config"]
    store.recipe("over-many", TOP, files={"CMakeLists.txt": PROJECT}, requires=names, tools=tools)
    with store.context() as context:
        (top,) = api.realise(context, api.Request(["over-many"]))
    first = str(store.path("leaf000"))
    for name in ("by-pkg-config", "by-cmake"):
        assert output_of("cat", f"{top.location}/share/{name}") == first
    script = (
        'echo "$LD_LIBRARY_PATH$PKG_CONFIG_PATH"; realpath $(pkg-config --variable=prefix leaf000)'
    )
    paths, found = store("run", "over-many", "pkg-config", "--", "sh", "-c", script).stdout.split()
    assert found == first and "leaf" not in paths
