"""A sealed ELF program sees its own name and file."""

import pytest

from tests.support.driver import output_of
from tests.support.exports import export_to
from tests.support.stub import assert_stub_matches_its_source
from tests.support.trees import KINDS, tree_of

SELF = r"""
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
int main(int argc, char **argv) {
    if (argc == 1) return execl("/proc/self/exe", "again", "word", NULL);
    char file[5000] = "", data[20] = "absent";
    readlink("/proc/self/exe", file, 4096);
    printf("%s %s ", argv[0], strrchr(file, '/') + 1);
    FILE *found = fopen(strcat(strcat(dirname(file), "/../share/"), argv[1]), "r");
    if (found) fscanf(found, "%19s", data);
    puts(data);
}
"""


@pytest.fixture(
    scope="module",
    params=["el8_amd64_gcc13", pytest.param("deb13_amd64_gcc14", marks=pytest.mark.large)],
)
def built(request, module_store):
    store, on = module_store, f'platform = "{request.param}"\n'
    script = "mkdir $out/bin $out/share; cc -w self.c -o $out/bin/self; echo own >$out/share/word"
    check = """check.script = 'test "$(self)" = "again self own"'"""
    store.recipe("self", script, files={"self.c": SELF}, tools=["gcc"], toml=on + check)
    store.recipe(
        "self-plugin", "mkdir $out/share; echo other >$out/share/plugin", requires=["self"], toml=on
    )
    return store


@pytest.mark.parametrize("kind", KINDS)
def test_a_program_finds_its_data_and_starts_itself_again(built, kind, tmp_path):
    top = tree_of(kind, built, "self" if kind == "path" else "self-plugin", tmp_path)
    assert output_of(top / "bin/self") == "again self own"
    assert output_of(top / "bin/self", "plugin").endswith("absent" if kind == "path" else "other")


def test_the_stub_is_what_its_source_compiles_to(store):
    assert_stub_matches_its_source(store, "x86_64")


def test_gcc_compiles_in_an_export_whose_name_has_a_space(store, tmp_path):
    tree = export_to(store, tmp_path / "with space", "gcc", link=True)
    (tmp_path / "a.cpp").write_text("#include <iostream>\nint main() { std::cout << 42; }")
    output_of(tree / "bin/g++", "a.cpp", cwd=tmp_path, env={"PATH": "/usr/bin:/bin"})
    assert output_of(tmp_path / "a.out") == "42"
    assert (
        "with space"
        in output_of("ldd", tmp_path / "a.out").partition("libstdc++")[2].split("\n")[0]
    )
