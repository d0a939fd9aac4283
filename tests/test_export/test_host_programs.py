"""Loading a stack breaks none of the host's programs, and the stack's libraries are still found."""

import os

import pytest

from tests.support.driver import COMMAND, Driver, output_of, write_files
from tests.support.exports import export_to
from tests.test_export.test_modules import INIT

# The libraries have the names of the host's, and none of their functions.
BUILD = r"""
    mkdir -p $out/{bin,lib64,lib/{pkgconfig,cmake/own,python3.12/site-packages}}
    echo 'int answer(void) { return 42; }' >answer.c
    for name in lib/libz.so.1 lib/libcrypto.so.3 lib64/libwide.so.1; do
        cc -shared -fPIC answer.c -Wl,-soname,${name#*/} -o $out/$name
        ln -s ${name#*/} $out/${name%.*}
    done
    echo 'raise SystemExit("not for the host")' >$out/lib/python3.12/site-packages/json.py
    printf 'libdir=%s\nName: x\nDescription: x\nVersion: 1\nLibs: -L${libdir} -lz\n' $out/lib \
        >$out/lib/pkgconfig/own.pc
    echo "set(OWN_LIBRARY $out/lib/libz.so)" >$out/lib/cmake/own/own-config.cmake
    mkdir -p $out/share/{perl,pages/man1}
    echo 'die "not for the host"' >$out/share/perl/POSIX.pm
    echo '.TH OWN 1' >$out/share/pages/man1/own.1
    echo 'char *getenv(); int puts(); int main(int n, char **w) { puts(getenv(w[1])); }' >show.c
    cc -w show.c -o $out/bin/show-variable
"""
VARIABLES = """
    environment.LD_LIBRARY_PATH = ["$prefix/lib"]
    environment.MANPATH = ["$prefix/share/pages"]
    environment.PERL5LIB = ["$prefix/share/perl"]
    environment.PYTHONPATH = ["$prefix/lib/python3.12/site-packages"]
    environment.XDG_DATA_DIRS = ["$prefix/share"]
"""
PROJECT = {
    "main.c": '#include <stdio.h>\nint answer(void);\nint main() { printf("%d\\n", answer()); }',
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.21)
        project(user C)
        find_package(own REQUIRED)
        add_executable(main main.c)
        target_link_libraries(main ${OWN_LIBRARY})
        install(TARGETS main)
    """,
}
OPENER = """
    #include <dlfcn.h>
    char padding[PADDING] = {1};
    int main(int count, char **words) { return !dlsym(dlopen(words[1], RTLD_NOW), "answer"); }
"""
HOST_PROGRAMS = """
    git init -q repository; git -C repository hash-object -w --stdin </dev/null
    ssh -V
    /usr/bin/python3 -c 'import json, ssl, zlib; print(zlib.crc32(b"a"))'
    /usr/bin/perl -MPOSIX -e 'print floor(2.5), "\\n"'
"""
HOST_SAYS = ["e69de29bb2d1d6434b8b29ae775ad8c2e48c5391", "3904355907", "2"]


@pytest.fixture(scope="module")
def own(shared_root, shared_cache, tmp_path_factory):
    store = Driver(shared_root, shared_cache, tmp_path_factory.mktemp("own"))
    store.recipe("own-libraries", BUILD, tools=["gcc"])
    store.recipe("own-variables", "true", requires=["own-libraries"], toml=VARIABLES)
    return store


@pytest.fixture(scope="module")
def tree(own, tmp_path_factory):
    directory = tmp_path_factory.mktemp("tree")
    return export_to(own, directory / "first", "own-variables").rename(directory / "moved here")


def loaders(store, tree, name):
    """Return, for each way to load the stack, the words that run a command after it."""
    rest = 'exec "$@"'
    module = f'module use "$0/modulefiles"; module load {name}; {rest}'
    return {
        "init.sh": ["sh", "-c", f'. "$0/init.sh"; {rest}', tree],
        "init.csh": ["tcsh", "-fc", f"source '{tree}/init.csh'; exec $argv:q"],
        "lmod": ["bash", "-c", f"{INIT['lmod']}; {module}", tree],
        "tcl": ["bash", "-c", f"{INIT['tcl']}; {module}", tree],
        "run": [*COMMAND, "run", name, "--"],
    }


def said(store, words, script, directory):
    variables = store.environment() | {"PATH": os.defpath, "HOME": str(directory)}
    write_files(directory, {"script": script})
    return output_of(*words, "/bin/sh", "-e", "script", env=variables, cwd=directory).split()


@pytest.mark.parametrize("way", ["init.sh", "init.csh", "lmod", "tcl", "run"])
def test_the_hosts_programs_keep_their_own_libraries_and_modules(own, tree, way, tmp_path):
    script = f"""{HOST_PROGRAMS}
        basename "$(man -w own)"; manpath -q | grep -c /usr/share/man; echo "${{XDG_DATA_DIRS##*:}}"
        basename "$(show-variable PERL5LIB)"
    """
    found = said(own, loaders(own, tree, "own-variables")[way], script, tmp_path)
    assert found == [*HOST_SAYS, "own.1", "1", "/usr/share", "perl"]


@pytest.mark.parametrize("way", ["init.sh", pytest.param("run", marks=pytest.mark.large)])
def test_the_hosts_compiler_gets_a_runpath_from_pkg_config_and_cmake(own, tree, way, tmp_path):
    script = """
        eval "cc main.c -o by-pkg-config $(pkg-config --libs own)"
        { cmake -B build -G Ninja && cmake --build build; } >&2
        cmake --install build --prefix installed >&2
        env -i ./by-pkg-config
        env -i installed/bin/main
    """
    tools = ":".join(f"{own.realise(name)}/bin" for name in ("cmake", "ninja"))
    words = loaders(own, tree, "own-variables")[way]
    script = f"PATH=$PATH:{tools}\n{script}"
    assert said(own, words, script, write_files(tmp_path, PROJECT)) == ["42", "42"]


def test_the_stacks_compiler_gives_a_runpath_to_the_whole_stack(own, tmp_path):
    wide = BUILD.replace("lib/libz.so.1 lib/libcrypto.so.3", "lib/libnarrow.so.1")
    own.recipe("wide-and-narrow", wide, tools=["gcc"])
    tree = export_to(own, tmp_path / "first", "gcc", "wide-and-narrow", link=True)
    init = loaders(own, tree.rename(tmp_path / "moved here"), "gcc")["init.sh"]
    script = "for name in wide narrow; do gcc main.c -l$name; env -i ./a.out; done"
    for words in (init, [*COMMAND, "run", "gcc", "wide-and-narrow", "--"]):
        assert said(own, words, script, write_files(tmp_path, PROJECT)) == ["42", "42"]


def test_the_stacks_programs_open_its_libraries_by_their_bare_names(own, tmp_path):
    build = """
        mkdir $out/bin
        cc -DPADDING=1 opener.c -ldl -o $out/bin/small
        cc -DPADDING=1000000 opener.c -ldl -o $out/bin/large
    """
    own.recipe("opener", build, files={"opener.c": OPENER}, tools=["gcc"])
    script = "for program in small large; do $program libz.so.1; $program libwide.so.1; done"
    assert said(own, [*COMMAND, "run", "opener", "own-libraries", "--"], script, tmp_path) == []


@pytest.mark.large
def test_ctypes_finds_a_library_by_its_bare_name(own, tmp_path):
    # conda's Python has a libz and a libcrypto of its own.
    own.recipe("wide", BUILD.replace("lib/libz.so.1 lib/libcrypto.so.3", ""), tools=["gcc"])
    code = "print(CDLL('libwide.so.1').answer(), CDLL(util.find_library('wide')).answer())"
    script = f'python3 -c "from ctypes import CDLL, util; {code}"'
    assert said(own, [*COMMAND, "run", "python3", "wide", "--"], script, tmp_path) == ["42", "42"]
