"""`store new` finds a source's build system, and the libraries and tools that it looks for."""

import re
import tomllib

import pytest

from store import api
from store.author.choose_dependency_recipes import Requirements
from store.author.detect_dependencies import Need
from store.author.guess_build_system import guess_build
from tests.support.driver import output_of, write_files
from tests.test_imports.registries import add_wheel

CMAKE = "cmake_minimum_required(VERSION 3.20)\nproject(a C)\n"
INSTALLING = CMAKE + "install(TARGETS a)\n"


def needs_of(directory, files):
    needs = guess_build(str(write_files(directory, files)), "a").needs
    return {need.name + need.bounds + ("" if need.is_required else "?") for need in needs}


def new_recipe(store, files, **options):
    top = write_files(store.recipes.parent / "app-1.0", files)
    with store.context() as context:
        notes = api.new(context, str(top), name="app", **options).notes
    return tomllib.loads((store.recipes / "app.toml").read_text()), "\n".join(notes)


@pytest.mark.parametrize(
    ("files", "build"),
    [
        (
            {
                "pyproject.toml": "[tool.black]",
                "build/cmake/CMakeLists.txt": 'project(a)\noption(A_TESTS "(x)" ON)\n'
                'option(A_FAST "" ON)',
            },
            {
                "system": "cmake",
                "args": ["-DBUILD_SHARED_LIBS=ON", "-DA_TESTS=OFF"],
                "directory": "build/cmake",
            },
        ),
        (
            {
                "meson.build": "project('a', 'c')",
                "meson.options": "option('docs', type: 'feature')\noption('x', type: 'boolean')",
            },
            {"system": "meson", "args": ["-Ddocs=disabled"], "directory": ""},
        ),
        (
            {"configure.ac": "LT_INIT\nAC_ARG_ENABLE([man-docs])\nAC_ARG_ENABLE(tester)"},
            {"system": "autotools", "directory": ""}
            | {"args": ["--disable-static", "--disable-man-docs", "--disable-tester"]},
        ),
        (
            {"configure.ac": "AC_ARG_ENABLE(docs)\nAC_ARG_ENABLE(tests)"}
            | {"doc/Makefile.am": "bin_PROGRAMS = a", "tests/Makefile.am": "check_PROGRAMS = b"},
            {"system": "autotools", "args": ["--disable-tests"], "directory": ""},
        ),
        (
            {
                "CMakeLists.txt": 'project(a)\noption(DEMOS "" ON)\noption(TESTS "" ON)\n'
                "if(DEMOS AND B)\nadd_subdirectory(b)\nendif()\n"
                "if(TESTS)\ninstall(FILES c)\nendif()",
                "b/CMakeLists.txt": "install(TARGETS b)",
            },
            {"system": "cmake", "args": ["-DBUILD_SHARED_LIBS=ON", "-DTESTS=OFF"], "directory": ""},
        ),
        (
            {"meson.build": "project('a')", "meson.options": "option('demos', type: 'feature')"}
            | {"demos/meson.build": "executable('b', 'b.c',\n  install : true)"},
            {"system": "meson", "args": [], "directory": ""},
        ),
        (
            {"src/Makefile": "BINDIR = /usr/local/bin\nXDIR = /usr/x\ninstall:\n\tcp a $(BINDIR)"},
            {"system": "make", "args": ["BINDIR=$out/bin"], "directory": "src"},
        ),
        (
            {"makefile": "include makevars", "makevars": "DESTDIR=/usr/local"},
            {"system": "make", "args": ["DESTDIR=$out"], "directory": ""},
        ),
    ],
)
def test_build_files_decide_the_system_and_its_arguments(tmp_path, files, build):
    assert guess_build(str(write_files(tmp_path, files)), "a").build == build


@pytest.mark.parametrize(
    ("files", "system"),
    [
        ({"setup.py": "", "configure": "", "Makefile.pre.in": ""}, "autotools"),
        ({"setup.py": "", "CMakeLists.txt": INSTALLING}, "cmake"),
        ({"setup.py": "", "CMakeLists.txt": CMAKE}, "python"),
        ({"setup.py": "", "CMakeLists.txt": INSTALLING, "PKG-INFO": ""}, "python"),
        ({"setup.py": "run(['cmake'])", "CMakeLists.txt": INSTALLING}, "python"),
        (
            {"pyproject.toml": "[build-system]\nbuild-backend='mesonpy'", "meson.build": ""},
            "python",
        ),
        ({"setup.py": "", "Makefile": ""}, "python"),
        ({"Makefile.PL": "", "Makefile": ""}, "perl"),
        ({"meson.build": "", "CMakeLists.txt": CMAKE, "INSTALL.md": "Run CMake."}, "cmake"),
        ({"meson.build": "", "CMakeLists.txt": CMAKE, "README": "Use CMake or Meson."}, "meson"),
        ({"configure.ac": "", "CMakeLists.txt": CMAKE, "README": "./configure"}, "autotools"),
        ({"configure.ac": "", "configure": "", "CMakeLists.txt": CMAKE}, "autotools"),
        ({"configure": "cmake .", "CMakeLists.txt": CMAKE, "README": "./configure"}, "cmake"),
        (
            {"configure.ac": "", "CMakeLists.txt": CMAKE}
            | {"INSTALL": "Free Software Foundation, Inc.\n./configure"},
            "cmake",
        ),
    ],
)
def test_of_several_systems_the_one_that_installs_the_project_is_chosen(tmp_path, files, system):
    assert guess_build(str(write_files(tmp_path, files)), "a").build["system"] == system


@pytest.mark.parametrize(
    ("files", "needs"),
    [
        (
            {
                "CMakeLists.txt": CMAKE + "find_package(ZLIB 1.2 REQUIRED)\nadd_subdirectory(src)\n"
                "# find_package(B REQUIRED)\nif(X)\nfind_package(C REQUIRED)\nendif()\n"
                "add_subdirectory(.)\nenable_language(Fortran)",
                "src/CMakeLists.txt": "pkg_check_modules(D REQUIRED IMPORTED_TARGET d>=2 e)",
            },
            {"ZLIB>=1.2", "C?", "d>=2", "e", "gfortran"},
        ),
        ({"CMakeLists.txt": CMAKE + "cmake_policy(SET CMP0026 OLD)"}, {"cmake<4"}),
        ({"CMakeLists.txt": "cmake_minimum_required(VERSION 2.8...3.20)\nproject(a)"}, set()),
        (
            {
                "meson.build": "project('a')\ndependency('b', version: ['>=1', '<3'])\n"
                "dependency('c', required: x)\nsubdir('src')",
                "src/meson.build": "cc.find_library('d', required: true)",
            },
            {"b>=1,<3", "c?", "d"},
        ),
        (
            {
                "configure.ac": "PKG_CHECK_MODULES([A], [a >= 1.2 b])\nAC_CHECK_LIB([c], [f])\n"
                "AC_CHECK_LIB([d], [f], [],\n [AC_MSG_ERROR([no d, sorry])])\nAM_PATH_PYTHON",
                "src/p.y": "",
            },
            {"a>=1.2", "b", "c?", "d", "python3", "bison"},
        ),
        ({"Makefile": "LIBS=-lm -lz\nx:\n\tperl x.pl -o a-lb"}, {"m", "z", "perl"}),
        (
            {"Makefile": "ifdef A\nL = -la\nendif\nL += -lown\nlibown.a:\nx:\n\tcc -lb"},
            {"a?", "own?", "b?"},
        ),
        (
            {"Makefile": "all:\n\tcd a && $(MAKE)\n\t$(MAKE) -C b\n\t$(MAKE) -C ."}
            | {"a/Makefile": "export L = -la", "b/makefile": "L = -lb", "c/Makefile": "L = -lc"},
            {"a", "b"},
        ),
        ({"Makefile": "CC = ./c -q", "c": "cc $* -lcrypt"}, {"crypt?"}),
        ({"CMakeLists.txt": CMAKE + "check_language (Fortran)"}, {"gfortran?"}),
        ({"CMakeLists.txt": CMAKE, "po/fr.po": ""}, {"gettext"}),
        ({"configure": "", "po/fr.po": "", "po/fr.gmo": ""}, set()),
        ({"Makefile": "CC = mpicc\nx:\n\tmpicc-like x"}, {"mpi"}),
        ({"Makefile": "x:\n\thipcc x.hip"}, {"hip", "hipcc"}),
        ({"CMakeLists.txt": CMAKE + "enable_language(HIP)"}, {"hip", "hipcc"}),
        ({"setup.py": "Extension(libraries=['yaml'])", "Cargo.toml": ""}, {"yaml?", "rust"}),
        ({"configure.ac": "AM_GNU_GETTEXT\nAX_PTHREAD"}, {"gettext", "autoconf-archive"}),
        ({"configure.ac": "AX_OWN", "m4/own.m4": "AC_DEFUN([AX_OWN])"}, set()),
        (
            {"configure": "", "configure.ac": 'AX_CHECK_OPENSSL\n"$PKG_CONFIG" libffi --libs'},
            {"openssl?", "libffi?"},
        ),
        ({"Build.PL": ""}, {"perl-module-build"}),
    ],
)
def test_what_a_build_looks_for_is_found_with_its_bounds(tmp_path, files, needs):
    assert needs_of(tmp_path, files) == needs


@pytest.mark.parametrize("system", ["", "autotools"])
def test_a_note_names_the_other_systems_unless_the_user_has_chosen(store, system):
    files = {"configure.ac": "", "configure": "", "CMakeLists.txt": CMAKE, "README": "Not CMake!"}
    recipe, notes = new_recipe(store, files, system=system)
    assert recipe["build"]["system"] == (system or "cmake")
    assert ("files for autotools;" in notes and "--system autotools" in notes) == (not system)


def test_no_note_asks_for_a_library_in_a_variable_that_is_never_used(store):
    settings = "WINLIBS = -lws2_32 \\\n -lboth\nOWN = -lown -lboth\nLDLIBS = -limplicit\n"
    _, notes = new_recipe(store, {"Makefile": settings + "a:\n\tcc a.c $(OWN)"})
    assert re.findall(r"needs (\w+):", notes) == ["both", "own", "implicit"]


def test_asking_for_tests_that_the_new_recipe_turns_off_gets_a_hint(store):
    option = 'option(A_TESTS "tests" ON)\nif(A_TESTS)\nenable_testing()\nadd_test(a true)\nendif()'
    text = CMAKE.replace("a C", "a NONE") + f"install(FILES CMakeLists.txt DESTINATION a)\n{option}"
    new_recipe(store, {"CMakeLists.txt": text})
    file = store.recipes / "app.toml"
    file.write_text(file.read_text().replace("[build]\n", "[build]\ntest = true\n"))
    assert "args turn the tests off" in store("realise", "app", code=1).stderr


def test_bounds_choose_among_the_versions_of_a_recipe(store):
    versions = 'version = "1.0"\n[versions."1.0"]\n[versions."2.1"]'
    for name in ("libone", "two"):
        (store.recipes / f"{name}.toml").write_text(f'name = "{name}"\n{versions}')
    looks = "".join(f"find_package({text} REQUIRED)\n" for text in ("One 2", "Two 3", "Three 1.1"))
    old = "cmake_minimum_required(VERSION 2.8)\nproject(a)\n"
    recipe, notes = new_recipe(store, {"CMakeLists.txt": old + looks})
    assert recipe["requires"] == ["libone@2.1", "two"]
    assert recipe["build-requires"] == ["cmake@3.31.8"]
    assert "asks for two>=3" in notes and "needs three>=1.1" in notes


@pytest.mark.parametrize(
    ("looks", "own", "taken"),
    [
        ("find_package(MPI REQUIRED)", "", "openmpi"),
        ("pkg_check_modules(M REQUIRED ompi)", "", "openmpi"),
        ("find_package(MPI REQUIRED)", "mpi", "mpi"),
    ],
)
def test_mpi_is_the_catalogues_unless_the_user_has_one(store, looks, own, taken):
    if own:
        store.recipe(own)
    recipe, notes = new_recipe(store, {"CMakeLists.txt": CMAKE + looks})
    assert recipe["requires"] == [taken] and not notes


@pytest.mark.parametrize(
    ("start", "more"),
    [
        pytest.param(CMAKE, {"setup.py": "raise SystemExit(1)"}, id="a stray setup.py"),
        pytest.param(
            "cmake_minimum_required(VERSION 2.8)\ncmake_policy(SET CMP0026 OLD)\nproject(a C)\n",
            {},
            id="too old for CMake 4",
            marks=pytest.mark.large,
        ),
    ],
)
def test_the_recipe_for_an_unusual_cmake_project_builds(store, start, more):
    text = f"{start}add_executable(a a.c)\ninstall(TARGETS a DESTINATION bin)"
    main = 'int puts(const char *); int main(void) { puts("hi"); return 0; }'
    new_recipe(store, {"CMakeLists.txt": text, "a.c": main} | more)
    assert output_of(store.realise("app") / "bin/a") == "hi"


def test_the_user_can_choose_the_system(store):
    recipe, _ = new_recipe(store, {"setup.py": "", "CMakeLists.txt": INSTALLING}, system="python")
    assert recipe["build"] == {"system": "python"}


@pytest.mark.parametrize(
    ("requires", "tools"),
    [
        ('"setuptools", "Cython>=3.0.5"', ["py3-cython"]),
        ('"setuptools", "Cython<3"', ["app-tools"]),
        ('"scikit-build-core"', ["cmake", "ninja"]),
        ('"meson-python"', ["ninja", "patchelf"]),
    ],
)
def test_a_python_project_gets_the_tools_that_it_asks_for(store, web, requires, tools):
    add_wheel(web, "cython", "0.29", {"cython.py": ""})
    store.settings.write_text(f'registries.pypi = ["{web.url}"]')
    files = {"pyproject.toml": f"[build-system]\nrequires = [{requires}]"}
    store("new", write_files(store.recipes.parent / "app-1.0", files), "--name", "app")
    assert tomllib.loads((store.recipes / "app.toml").read_text())["build-requires"] == tools


@pytest.mark.parametrize("file", ["pyproject.toml", "setup.py"])
def test_a_python_project_is_built_within_the_bounds_of_its_tools(store, web, file):
    for version in ("0.29", "3.0"):
        add_wheel(web, "cython", version, {"cython.py": f"VERSION = '{version}'"})
    store.settings.write_text(f'registries.pypi = ["{web.url}"]')
    early = '["Cython<3"]' if file == "setup.py" else "[]"
    setup = f"""\
        import cython, setuptools
        open("app.py", "w").write(f"print({{cython.VERSION}})")
        setuptools.setup(name="app", version="1.0", py_modules=["app"], setup_requires={early})
        """
    files = {file: 'build-system.requires = ["setuptools", "Cython<3"]'} | {"setup.py": setup}
    store("new", write_files(store.recipes.parent / "app-1.0", files))
    assert store("run", "py3-app", "--", "python3", "-m", "app").stdout == "0.29\n"


@pytest.mark.parametrize("value", [" .. ", '${CMAKE_SOURCE_DIR}/x CACHE PATH "where to" FORCE'])
def test_a_cmake_project_with_its_own_prefix_is_installed_all_the_same(store, tmp_path, value):
    text = "cmake_minimum_required(VERSION 3.20)\nproject(a NONE)\n"
    text += f"SET(CMAKE_INSTALL_PREFIX {value})\n"
    files = {"src/CMakeLists.txt": text + "install(FILES a DESTINATION share)", "src/a": ""}
    store("new", write_files(tmp_path / "elsewhere-1.0", files))
    assert (store.realise("elsewhere") / "share/a").exists()


@pytest.mark.parametrize("words", ["a ALL make -C man", "a DEPENDS perl COMMAND make"])
def test_a_cmake_project_that_runs_make_gets_it(store, words):
    recipe, _ = new_recipe(store, {"CMakeLists.txt": f"{CMAKE}add_custom_target({words})"})
    assert recipe["build-requires"] == ["make"]


def test_a_package_that_builds_a_perl_module_requires_perl(store):
    recipe, _ = new_recipe(store, {"configure.ac": "AC_PATH_PROG(PERL, perl)", "perl/A.xs": ""})
    assert recipe["requires"] == ["perl"] and "build-requires" not in recipe


def test_an_imported_library_keeps_both_the_builds_bounds_and_ours(store):
    with store.context() as context:
        found = Requirements(context, context.catalogue.platform(""), "app", "cmake")
        found.meet([Need("OpenSSL", bounds=">=1.1"), Need("z")])
    assert found.imports["app-libraries"]["import"]["packages"] == ["openssl >=1.1,<4", "zlib"]


def test_a_build_that_asks_getconf_gets_it(store, tmp_path):
    files = {"Makefile": "all:\ninstall:\n\techo $(shell getconf LONG_BIT) >$(PREFIX)/bits\n"}
    store("new", write_files(tmp_path / "asker-1.0", files))
    assert (store.realise("asker") / "bits").read_text() == "64\n"


@pytest.mark.large
def test_a_common_library_that_has_no_recipe_is_imported(store, tmp_path):
    main = "#include <zlib.h>\nint main(void) { return !zlibVersion(); }"
    files = {"Makefile": "zip: main.c\n\t$(CC) main.c -o zip -lz", "main.c": main}
    store("new", write_files(tmp_path / "zipper-1.0", files))
    store("run", "zipper", "--", store.realise("zipper") / "bin/zip")
