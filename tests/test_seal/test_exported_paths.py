"""What a package tells its users' builds about /usr is true outside the sandbox, or is named."""

import os

from tests.support.driver import output_of, write_files

MAKER = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.20)
        project(maker C)
        find_library(RT rt REQUIRED)
        find_path(THREADS pthread.h REQUIRED)
        add_library(maker INTERFACE)
        target_include_directories(maker INTERFACE
            /usr/include/CLI /usr/include /usr/include/private ${THREADS})
        target_link_libraries(maker INTERFACE ${RT} /usr/lib/libcli.a)
        install(TARGETS maker EXPORT maker)
        install(EXPORT maker FILE makerConfig.cmake DESTINATION lib/cmake/maker)
        configure_file(maker.pc.in maker.pc)
        configure_file(maker-config.in maker-config @ONLY)
        install(FILES ${CMAKE_BINARY_DIR}/maker.pc DESTINATION lib/pkgconfig)
        install(PROGRAMS ${CMAKE_BINARY_DIR}/maker-config DESTINATION bin)
    """,
    "maker.pc.in": """
        Name: maker
        Description: Flags
        Version: 1
        Cflags: -I/usr/lib/pkgconfig/../../include/CLI -I/usr/include -I@THREADS@
        Libs: -L/usr/lib -lcli @RT@
    """,
    "maker-config.in": """\
        #!/usr/bin/env bash
        PATH=/usr/bin:/bin cli=/usr/include/CLI
        headers=-I/usr/include
        case $1 in
            -I/usr/include | -L/usr/lib) exit 1 ;;
        esac
        test -I/usr/include != -I$1 || exit 1
        if test -I$1 != -I/usr/include; then echo -isystem $cli $headers -L/usr/lib -lcli @RT@; fi
    """,
}
USER = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.20)
        project(user C)
        find_package(maker REQUIRED)
        add_executable(user user.c)
        target_link_libraries(user maker)
    """,
    "user.c": "#include <app.h>\n#include <other.h>\nint main(void) { return cli() - OTHER; }",
}


def test_users_of_an_export_can_build_with_cmake_pkg_config_and_a_script(store, tmp_path):
    script = """
        mkdir -p $out/include/CLI $out/lib; echo 'int cli(void);' >$out/include/CLI/app.h
        echo 'int cli(void) { return 7; }' | gcc -c -xc - -o cli.o; ar rc $out/lib/libcli.a cli.o
    """
    store.recipe("cli", script, tools=["gcc"])
    store.recipe("other", "mkdir $out/include; echo '#define OTHER 7' >$out/include/other.h")
    store.recipe("private", "mkdir -p $out/include/private; touch $out/include/private/p.h")
    script = "cmake -B b -G Ninja; cmake --install b; grep -q sysroot/.*librt b/maker.pc"
    tools = ["gcc", "cmake", "ninja", "private"]
    store.recipe("maker", script, files=MAKER, requires=["cli", "other"], tools=tools)
    said = store("realise", "maker").stderr
    (warning,) = (line for line in said.splitlines() if "/usr/" in line)
    assert "makerConfig.cmake names /usr/include/private" in warning and "add private" in warning
    store("export", "maker", "--to", tree := tmp_path / "tree")
    script = f"""
        . {tree}/init.sh
        cmake -B b -G Ninja -DCMAKE_MAKE_PROGRAM={store.path("ninja")}/bin/ninja
        cmake --build b; b/user
        cc user.c $(pkgconf --cflags --libs maker) -o by-pc; ./by-pc
        cc user.c $(maker-config) -o by-script; ./by-script
    """
    path = f"{store.path('cmake')}/bin:{os.defpath}"
    output_of("bash", "-ec", script, cwd=write_files(tmp_path / "user", USER), env={"PATH": path})


def test_what_no_requirement_provides_is_named_and_a_search_is_left_alone(store):
    store.recipe("builder", "mkdir $out/lib; touch $out/lib/libbuilder.a")
    search = "find_path(X x.h PATHS /usr/include /usr/local/include)\n# /usr/lib/libbuilder.a\n"
    files = {
        "FindX.cmake": search,
        "a.pc": "prefix=/usr\nlibdir=/usr/lib\n",
        "liba.la": "dependency_libs=' /usr/lib/libbuilder.a'\n",
        "kept.pc": "Libs: -L/usr/lib /usr/lib/libbuilder.a\n",
    }
    toml = 'seal.keep-prefixes = ["kept.pc"]'
    store.recipe("unresolved", "cp * $out", files=files, tools=["builder"], toml=toml)
    said, path = store("realise", "unresolved").stderr, store.path("unresolved")
    assert "a.pc names /usr/lib," in said and "liba.la names /usr/lib/libbuilder.a" in said
    assert "a.pc names /usr," in said
    assert "FindX" not in said and "kept.pc" not in said
    assert {name: (path / name).read_text() for name in files} == files
