import os

from tests.support.archives import tar_of
from tests.support.driver import write_files

CMAKE = """
cmake_minimum_required(VERSION 3.20)
project(two C)
file(GLOB sources *.c)
add_executable(two ${sources})
install(TARGETS two)
"""
MAIN = '#include <stdio.h>\n#include "n.h"\nint main(void) { printf("%d\\n", N + other()); }\n'
PATCH = "--- a/other.c\n+++ b/other.c\n@@ -1,2 +1,2 @@\n-int other(void) { return 0; }\n+int other(void) { return 100; }\n \n"  # noqa: E501
# Installs as a wheel would, but needs no backend.
INSTALL = """
python3 generate.py >pkg/made.py
mkdir -p $out/$site_packages $out/bin
cp -r pkg $out/$site_packages
printf '#!/usr/bin/python3\\nimport pkg, pkg.made; print(pkg.WORD, pkg.made.WORD)' >$out/bin/say
chmod +x $out/bin/say
"""


def test_a_checkout_keeps_its_build_tree_and_is_never_clean(store, project):
    files = {"CMakeLists.txt": CMAKE, "main.c": MAIN, "n.h": "#define N 1\nint other(void);\n"}
    files["other.c"] = "int other(void) { return 0; }\n\n"
    recipe = 'name = "two"\nversion = "1"\nsource = [{ path = "two.tar.gz" }]\n'
    recipe += 'patches = ["p.patch"]\nbuild.system = "cmake"\n'
    archive = tar_of({f"two/{name}": text for name, text in files.items()}, "gz")
    write_files(
        store.recipes, {"two.toml": recipe, "two.tar.gz": archive, "p.patch": PATCH.encode()}
    )
    clean, before = store.path("two"), (project / "store.toml").read_text()
    checkout = project / "checkouts/two"
    assert store("develop", "two").stdout == f"{checkout}\n"

    def built(edits):
        write_files(checkout, edits)
        said = store("run", "two", "--", "two").stdout
        log = store("log", "two").stdout
        return said, {name for name in ("main", "other", "new") if f"dir/{name}.c.o" in log}

    assert built({}) == ("101\n", {"main", "other"})
    assert built({"n.h": "#define N 2\nint other(void);\n"}) == ("102\n", {"main"})
    write_files(checkout, {"new.c": "wrong"})
    assert "new.c" in store("realise", "two", code=1).stderr
    assert built({"new.c": "int unused;"}) == ("102\n", {"new"})
    assert built({"other.c": f"{files['other.c']}int more;\n"})[0] == "102\n"

    store("keygen", "key")
    for words in (["push", "--to", "cache", "--key", "key"], ["publish", "--to", "area"]):
        assert "development checkout" in store(*words, "two", code=1).stderr
    assert not (project / "area").exists()
    store("develop", "two", "--stop")
    assert store.path("two") == clean
    assert (project / "store.toml").read_text().strip() == before.strip()


def test_a_python_edit_needs_no_build_unless_the_build_runs_it(store, project):
    files = {"pkg/__init__.py": "WORD = 'one'", "generate.py": "print('WORD = 1')"}
    source = store.recipe("live", INSTALL, files=files, requires=["python3"]) / "src"
    store("develop", "live")
    assert store("run", "live", "--", "say").stdout == "one 1\n"
    first = store.path("live")

    write_files(source, {"pkg/__init__.py": "WORD = 'another'"})
    done = store("run", "live", "--", "say")
    assert (done.stdout, done.stderr) == ("another 1\n", "")
    file = project / "store.toml"
    file.write_text(file.read_text().replace("packages = []", 'packages = ["live"]'))
    assert store("run", project.name, "--", "say").stdout == "another 1\n"
    assert os.listdir(first.parent) == [first.name]
    # What leaves the machine is a copy of the checkout as it is now.
    (installed,) = store.realise("live").glob("lib/*/*/pkg/__init__.py")
    assert installed.read_text() == "WORD = 'another'"

    write_files(source, {"generate.py": "print('WORD = 22')"})
    assert store("run", "live", "--", "say").stdout == "another 22\n"


def test_a_checkout_that_cannot_be_used_is_named(store, project):
    store.recipe("plain", "true")
    assert "no source" in store("develop", "plain", code=2).stderr
    store.recipe("gone", "true", files={"a": ""})
    with (project / "store.toml").open("a") as file:
        file.write('[develop]\ngone = "nowhere"\n')
    assert "store.toml:7: the checkout" in store("path", "gone", code=2).stderr


def test_after_an_edit_the_failed_build_can_still_be_examined(store):
    source = store.recipe("edited", "cat a.txt; false", files={"a.txt": "first", "b": ""}) / "src"
    store("realise", "edited", code=1)
    write_files(source, {"a.txt": "second"})
    assert store("log", "edited").stdout == "first"
    said = store("explain", "edited").stdout
    assert "source[src] a.txt: file" in said
    assert "source[src] b" not in said
    store("shell", "edited", "--", "make", "--version", code=127)
    assert "GNU Make" in store("shell", "edited", "--with", "make", "--", "make", "-v").stdout
