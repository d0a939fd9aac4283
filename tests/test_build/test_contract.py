"""The recipe format's promise: a library, a program that uses it, and no flags."""

import os
import re

from tests.support.driver import output_of, write_files

LIBFOO = {"foo.c": "int foo(void) { return 42; }", "foo.h": "int foo(void);"}
APP = '#include <foo.h>\n#include <stdio.h>\nint main(void) { printf("%d", foo()); }'


def libfoo(store):
    script = """
        mkdir -p $out/lib/pkgconfig $out/include
        gcc -shared -fPIC foo.c -o $out/lib/libfoo.so
        cp foo.h $out/include
        cd $out/lib/pkgconfig
        printf 'prefix=%s\\nName: foo\\nDescription:\\nVersion: 1\\n' $out >foo.pc
        echo 'Libs: -L${prefix}/lib -lfoo' >>foo.pc
    """
    store.recipe("libfoo", script, files=LIBFOO, tools=["gcc"])


def test_a_program_finds_its_library_and_runs_as_it_is(store):
    libfoo(store)
    recipe = '''
        name = "app"
        version = "1.0"
        requires = ["libfoo"]
        build-requires = ["gcc"]

        [[source]]
        path = "src"

        [build]
        script = """
        mkdir -p $out/bin
        gcc app.c -lfoo -o $out/bin/app
        """
    '''
    write_files(store.recipes, {"app.toml": recipe, "src/app.c": APP})
    path = store.realise("app")
    assert re.fullmatch(
        r"el8_amd64_gcc13/external/app/1\.0-[0-9a-f]{32}", str(path.relative_to(store.root))
    )
    assert output_of(path / "bin/app") == "42"
    assert store("run", "app", "--", "app").stdout == "42"
    for folder, _, files in os.walk(path):
        for entry in (folder, *(f"{folder}/{name}" for name in files)):
            assert os.stat(entry).st_mode & 0o222 == 0, entry
    again = store("realize", "app")
    assert (again.stdout, again.stderr) == (f"{path}\n", "")


def test_cmake_and_pkg_config_find_dependencies(store):
    libfoo(store)
    project = """
        cmake_minimum_required(VERSION 3.20)
        project(app C)
        find_library(FOO foo REQUIRED)
        add_executable(by-cmake app.c)
        target_link_libraries(by-cmake ${FOO})
        install(TARGETS by-cmake)
    """
    script = """
        cmake -G Ninja -B build && cmake --build build && cmake --install build
        gcc app.c $(pkg-config --libs foo) -o $out/bin/by-pkg-config
    """
    files = {"CMakeLists.txt": project, "app.c": APP}
    store.recipe("found", script, files=files, requires=["libfoo"], tools=["gcc", "cmake", "ninja"])
    path = store.realise("found")
    assert output_of(path / "bin/by-cmake") == output_of(path / "bin/by-pkg-config") == "42"
