"""A build's result depends only on its derivation."""

import os

import pytest

from tests.support.driver import output_of

DEB13 = 'platform = "deb13_amd64_gcc14"'
PLATFORMS = ["", pytest.param(DEB13, marks=pytest.mark.large)]
LIBRARY = """
    mkdir -p $out/lib $out/include; echo 'int ours(void);' >$out/include/{name}.h
    echo 'int ours() {{ return {value}; }}' |
        gcc -shared -fPIC -xc - -Wl,-soname,lib{name}.so.1 -o $out/lib/lib{name}.so.1
    ln -s lib{name}.so.1 $out/lib/lib{name}.so
"""
PROGRAM = """
    mkdir -p $out/bin
    printf '#include <stdio.h>\\n#include <{name}.h>\\nint main() {{ printf("%%d", ours()); }}' |
        gcc -xc - -l{name} -o $out/bin/{program}
"""


@pytest.mark.parametrize("toml", PLATFORMS)
def test_an_imported_tool_keeps_its_own_libraries(store, toml):
    store.recipe("own-expat", LIBRARY.format(name="expat", value=7), tools=["gcc"], toml=toml)
    script = PROGRAM.format(name="expat", program="seven")
    script += "    python3 -c 'import pyexpat; print(pyexpat.EXPAT_VERSION)' >$out/python\n"
    script += "    $out/bin/seven >$out/built"
    store.recipe("both", script, requires=["own-expat"], tools=["gcc", "python3"], toml=toml)
    path = store.realise("both")
    assert (path / "python").read_text().startswith("expat_2.")
    assert (path / "built").read_text() == output_of(path / "bin/seven") == "7"


@pytest.mark.parametrize("toml", PLATFORMS)
def test_a_built_tool_keeps_its_libraries_and_offers_none(store, toml):
    for name, value in (("old", 1), ("new", 2)):
        store.recipe(name, LIBRARY.format(name="same", value=value), tools=["gcc"], toml=toml)
    script = PROGRAM.format(name="same", program="tool")
    store.recipe("tool", script, requires=["old"], tools=["gcc"], toml=toml)
    script = PROGRAM.format(name="same", program="app") + "    (tool; $out/bin/app) >$out/said"
    store.recipe("app", script, requires=["new"], tools=["gcc", "tool"], toml=toml)
    assert (store.realise("app") / "said").read_text() == "12"
    store.recipe("app", script, tools=["gcc", "tool"], toml=toml)
    assert "same.h: No such file" in store("realise", "app", code=1).stderr


def test_one_tool_may_use_a_required_library_of_which_another_has_its_own(store):
    for name, value in (("old", 1), ("new", 2)):
        store.recipe(name, LIBRARY.format(name="same", value=value), tools=["gcc"])
    for name, library in (("tool", "old"), ("other", "new")):
        store.recipe(
            name, PROGRAM.format(name="same", program=name), requires=[library], tools=["gcc"]
        )
    store.recipe("app", "(tool; other) >$out/said", requires=["new"], tools=["tool", "other"])
    assert (store.realise("app") / "said").read_text() == "12"


@pytest.mark.parametrize("toml", PLATFORMS)
def test_what_a_tool_pulled_in_is_off_the_search_paths(store, toml):
    script = """
        for header in stdio.h zlib.h openssl/ssl.h expat.h bzlib.h; do
            if echo "#include <$header>" | gcc -E -xc - >/dev/null; then echo $header; fi
        done >$out/found
        for library in m z ssl expat; do
            if echo 'int main() {}' | gcc -xc - -l$library; then echo $library; fi
        done >>$out/found
        python3 -c 'import ssl, zlib'; ls /usr/include/python3*/Python.h
    """
    store.recipe("probes", script, tools=["gcc", "python3"], toml=toml)
    assert (store.realise("probes") / "found").read_text().split() == ["stdio.h", "m"]


def test_copies_of_equal_files_are_separate_and_directories_can_be_copied(store):
    for name in ("equal", "also"):
        store.recipe(name, f"mkdir $out/{name}; echo same | tee $out/{name}/a >$out/{name}/b")
    script = """
        mkdir $out/cp; cp -a -- $EQUAL_ROOT/equal $ALSO_ROOT/also $out/cp
        cp -r $EQUAL_ROOT/equal $out/plain
        mkdir $out/tar; tar cC /usr equal | tar xC $out/tar
        chmod -R u+w $out; echo changed | tee $out/cp/equal/a >$out/tar/equal/a
    """
    store.recipe("copies", script, requires=["equal", "also"])
    path = store.realise("copies")
    changed = {str(f.relative_to(path)) for f in path.rglob("[ab]") if f.read_text() != "same\n"}
    assert changed == {"cp/equal/a", "tar/equal/a"} and (path / "plain/b").exists()


def test_a_damaged_input_stops_the_build(new_store):
    store = new_store("shell")
    store.recipe("victim", "echo only the victim holds this >$out/data")
    store.recipe("on-top", "cp /usr/data $out/copy", tools=["victim"])
    os.chmod(file := store.realise("victim") / "data", 0o644)
    file.write_text("only the victim holds THAT\n")
    file.chmod(0o444)
    assert "data has been changed" in store("realise", "on-top", code=1).stderr
    store("verify", "--repair", "victim")
    assert (store.realise("on-top") / "copy").read_text() == "only the victim holds this\n"


def test_files_that_the_platform_cannot_run_are_refused_or_named(store):
    script = """
        echo 'GLIBC_2.34 { newer; };' >versions; echo 'void newer() {}' >c.c
        gcc -shared -nostdlib c.c -Wl,--version-script=versions,-soname,libm.so.6 -o libm.so
        echo 'void newer(); int main() { newer(); }' | gcc -xc - -L. -lm -o $out/program
    """
    store.recipe("too-new", script, tools=["gcc"])
    said = store("realise", "too-new", code=1).stderr
    assert "glibc 2.34 is needed by program, but el8_amd64_gcc13 promises to run on 2.28" in said
    script = """
        echo 'int f() {}' | gcc -shared -xc - -o $out/libarm.so
        printf '\\xb7' | dd of=$out/libarm.so bs=1 seek=18 conv=notrunc
    """
    store.recipe("for-arm", script, tools=["gcc"])
    assert "libarm.so need are not checked" in store("realise", "for-arm").stderr


def test_a_static_pie_runs(store):
    script = "echo 'int main() {}' | gcc -static-pie -xc - -o $out/alone"
    store.recipe("static-pie", script, tools=["gcc"])
    assert output_of(store.realise("static-pie") / "alone") == ""


def test_an_imported_tool_and_a_built_one_each_keep_their_copy_of_a_library(store):
    store.recipe("own-expat", LIBRARY.format(name="expat", value=7), tools=["gcc"])
    # Such a library looks first in its own directory, which in a build is /usr/lib.
    script = """
        mkdir $out/lib $out/bin
        echo 'int ours(); int f() { return ours(); }' |
            gcc -shared -fPIC -xc - -lexpat -o $out/lib/libbetween.so.1 -Wl,-soname,libbetween.so.1
        echo 'int f(); int main() { return f(); }' |
            gcc -xc - -L$out/lib -l:libbetween.so.1 -Wl,-rpath,$out/lib -o $out/bin/tool
    """
    store.recipe("tool", script, requires=["own-expat"], tools=["gcc"])
    script = """
        tool || echo $? >$out/said
        python3 -c 'import pyexpat; print(pyexpat.EXPAT_VERSION)' >>$out/said
    """
    store.recipe("both", script, tools=["tool", "python3"])
    assert (store.realise("both") / "said").read_text().startswith("7\nexpat_2.")


def test_of_two_tools_programs_the_build_gets_that_of_the_tool_which_it_names(store):
    store.recipe("own-make", "mkdir $out/bin; echo 'echo ours' | install /dev/stdin $out/bin/make")
    store.recipe("above", "true", requires=["own-make"])
    store.recipe("calls", "make --version >$out/said", tools=["above", "make"])
    assert (store.realise("calls") / "said").read_text().startswith("GNU Make")
    store.recipe("calls", "make --version >$out/said", tools=["own-make", "make"])
    assert (store.realise("calls") / "said").read_text() == "ours\n"
