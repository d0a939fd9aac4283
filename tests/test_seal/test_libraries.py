"""RUNPATHs, and the check that every needed library is declared."""

import os
import shutil

import pytest
from elftools.elf.elffile import ELFFile

from derivations.recipes.cpu_architectures import PROCESSORS
from store.base.elf import read_elf
from tests.support.driver import output_of

MACHINE = PROCESSORS["x86_64"].elf_machine
LIBRARY = "mkdir -p $out/lib; echo '%s' | gcc -shared -fPIC -xc - -xnone -o $out/lib/lib%s.so %s"
CALLER = '#include <stdio.h>\nint outer(void);\nint main(void) { printf("%d", outer()); }'


@pytest.fixture
def chain(store):
    store.recipe("inner", LIBRARY % ("int inner() { return 7; }", "inner", ""), tools=["gcc"])
    source = "int inner(); int outer() { return 6 * inner(); }"
    script = LIBRARY % (source, "outer", "-linner")
    store.recipe("outer", script, requires=["inner"], tools=["gcc"])
    return store


def test_a_chain_of_libraries_survives_a_move(chain, tmp_path):
    script = "mkdir $out/bin; gcc main.c -louter -o $out/bin/chained"
    chain.recipe("chained", script, files={"main.c": CALLER}, requires=["outer"], tools=["gcc"])
    for name in ("chained", "outer", "inner"):
        path = chain.realise(name)
        shutil.copytree(path, tmp_path / "moved" / path.relative_to(chain.root), symlinks=True)
    (program,) = tmp_path.glob("moved/*/*/chained/*/bin/chained")
    assert output_of(program) == "42"
    assert all(entry.startswith("$ORIGIN") for entry in read_elf(str(program), MACHINE).search)
    assert str(chain.root).encode() not in program.read_bytes()


def test_a_runpath_is_the_same_whether_or_not_its_dependency_was_just_built(store):
    # A walk meets the shallow copy first, and a sorted listing the deep one.
    script = """
        mkdir -p $out/opt/deep
        echo 'int twice() { return 2; }' | gcc -shared -fPIC -xc - -o $out/opt/libtwice.so
        cp $out/opt/libtwice.so $out/opt/deep
    """
    store.recipe("twice", script, tools=["gcc"])
    script = LIBRARY % (
        "int twice(); int f() { return twice(); }",
        "f",
        "-L$TWICE_ROOT/opt -ltwice",
    )
    for name in ("together", "later"):
        store.recipe(name, script, requires=["twice"], tools=["gcc"])
    together, later = (store.realise(name) / "lib/libf.so" for name in ("together", "later"))
    assert read_elf(str(together), MACHINE).search == read_elf(str(later), MACHINE).search
    assert "$ORIGIN/../.store/deps/twice/opt/deep" in read_elf(str(later), MACHINE).search


def test_a_library_from_a_build_only_dependency_is_refused(chain):
    script = "mkdir $out/bin; gcc main.c -louter -o $out/bin/lacking"
    chain.recipe("lacking", script, files={"main.c": CALLER}, tools=["gcc", "outer"])
    message = chain("realise", "lacking", code=1).stderr
    assert "bin/lacking needs libouter.so" in message and "add outer to requires" in message


def test_cpp_programs_get_the_compilers_runtime_and_not_the_compiler(store):
    source = '#include <fstream>\n#include <iostream>\nint main() { std::cout << std::ifstream("/proc/self/maps").rdbuf(); }'  # noqa: E501
    script = "mkdir $out/bin; g++ maps.cpp -o $out/bin/maps"
    store.recipe("maps", script, files={"maps.cpp": source}, tools=["gcc"])
    path = store.realise("maps")
    assert os.listdir(path / ".store/deps") == ["gcc-runtime"]
    assert f"{store.path('gcc-runtime')}/lib/libstdc++" in output_of(path / "bin/maps")


def test_libraries_load_by_the_links_that_a_recipe_asks_for(chain):
    script = """
        mkdir -p $out/lib/python/deep/lib/data && cd $out/lib/python/deep/lib
        echo 'int outer(); int sibling() { return outer(); }' >/tmp/a.c
        echo 'int sibling(); int front() { return sibling(); }' >/tmp/b.c
        gcc -shared -fPIC /tmp/a.c -louter -o libsibling.so
        gcc -shared -fPIC /tmp/b.c -L. -lsibling -o libfront.so
    """
    toml = 'links."lib/" = "lib/python/deep/lib/*"'
    chain.recipe("deep", script, requires=["outer"], tools=["gcc"], toml=toml)
    path, python = chain.realise("deep"), chain.realise("python3") / "bin/python3"
    assert os.readlink(path / "lib/data") == "python/deep/lib/data"
    for name in ("lib/libfront.so", "lib/python/deep/lib/libfront.so"):
        code = f"import ctypes; print(ctypes.CDLL('{path / name}').front())"
        assert output_of(python, "-c", code) == "42"


def test_a_vendors_program_stays_as_shipped_and_gets_a_launcher(chain):
    script = """
        mkdir $out/bin
        gcc -dumpspecs >plain.specs
        /usr/bin/gcc -specs=plain.specs main.c -louter -Wl,-rpath-link,/usr/lib -o $out/bin/vendor
        sha256sum <$out/bin/vendor >$out/shipped
    """
    chain.recipe("vendor", script, files={"main.c": CALLER}, requires=["outer"], tools=["gcc"])
    path = chain.realise("vendor")
    assert output_of(path / "bin/vendor") == "42"
    assert output_of("sha256sum", path / "bin/.vendor-real")[:64] in (path / "shipped").read_text()


@pytest.mark.parametrize("flags", ["-pie -fPIE", "-no-pie", "-shared -fPIC"])
def test_sealing_changes_nothing_of_an_elf_file_but_its_runpath(store, flags):
    source = """
        __attribute__((section(".hip_fatbin"), aligned(4096))) const char code[64 << 20] = "GPU";
        int main(void) { return code[0] != 'G'; }
    """
    # The first byte keeps sealing away from the copy.
    script = f"gcc {flags} fat.c -o $out/fat; (printf x; cat $out/fat) >$out/before"
    store.recipe("fat", script, files={"fat.c": source}, tools=["gcc"])
    path = store.realise("fat")
    before, after = (path / "before").read_bytes()[1:], (path / "fat").read_bytes()
    with open(path / "fat", "rb") as file:
        strings = ELFFile(file).get_section_by_name(".dynstr")
    start, end = strings["sh_offset"], strings["sh_offset"] + strings["sh_size"]
    assert before[start:end] != after[start:end]
    assert before[:start] == after[:start] and before[end:] == after[end:]


def test_a_built_program_outside_bin_gets_a_launcher_if_it_needs_one(chain):
    script = """
        mkdir -p $out/lib/app/bin
        gcc -dumpspecs >plain.specs
        /usr/bin/gcc -specs=plain.specs main.c -louter -Wl,-rpath-link,/usr/lib -o helper
        cp helper $out/lib/app/bin
    """
    chain.recipe("deep", script, files={"main.c": CALLER}, requires=["outer"], tools=["gcc"])
    assert output_of(chain.realise("deep") / "lib/app/bin/helper") == "42"
