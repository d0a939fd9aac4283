"""Each system builds a small project with its real tools."""

import pytest

from tests.support.driver import output_of

EL8, DEB13 = "el8_amd64_gcc13", "deb13_amd64_gcc14"
PLATFORMS = [EL8, pytest.param(DEB13, marks=pytest.mark.large)]
C_SOURCES = {
    "answer.c": "int answer(void) { return ANSWER; }\n",
    "main.c": """\
        #include <stdio.h>
        int answer(void);
        int main(void) { printf("%d", answer()); return answer() != 42; }
        """,
}
C_PROJECTS = {
    "cmake": {
        "CMakeLists.txt": """\
            cmake_minimum_required(VERSION 3.1)
            project(answer C)
            include(CTest)
            include(GNUInstallDirs)
            add_library(answer SHARED answer.c)
            target_compile_definitions(answer PRIVATE ANSWER=${answer})
            add_executable(ask main.c)
            target_link_libraries(ask answer)
            add_test(NAME ask COMMAND ask)
            install(TARGETS answer ask)
            """
    },
    "autotools": {
        "configure.ac": """\
            AC_INIT([answer], [1])
            AM_INIT_AUTOMAKE([foreign])
            LT_INIT([disable-static])
            PKG_PROG_PKG_CONFIG
            AC_DEFINE_UNQUOTED([ANSWER], [$answer])
            AC_CONFIG_FILES([Makefile])
            AC_OUTPUT
            """,
        "Makefile.am": """\
            lib_LTLIBRARIES = libanswer.la
            libanswer_la_SOURCES = answer.c
            bin_PROGRAMS = ask
            ask_SOURCES = main.c
            ask_LDADD = libanswer.la
            TESTS = ask
            """,
    },
    "meson": {
        "meson.build": """\
            project('answer', 'c')
            define = '-DANSWER=' + get_option('answer')
            lib = shared_library('answer', 'answer.c', c_args: define, install: true)
            test('ask', executable('ask', 'main.c', link_with: lib, install: true))
            """,
        "meson.options": "option('answer', type: 'string')\n",
    },
}
EXTENSION = """\
    #include <Python.h>
    static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "answer", "42"};
    PyMODINIT_FUNC PyInit_answer(void) { return PyModule_Create(&module); }
    """
BACKENDS = {
    "setuptools.build_meta": {
        "answer.c": EXTENSION,
        "setup.py": """\
            from setuptools import Extension, setup
            setup(ext_modules=[Extension("answer", ["answer.c"])])
            """,
    },
    "hatchling.build": {"answer.py": '"42"'},
    "flit_core.buildapi": {"answer.py": '"42"'},
    "mesonpy": {
        "answer.c": EXTENSION + "int own(void); int use(void) { return own(); }",
        "meson.build": """\
            project('answer', 'c')
            python = import('python').find_installation(pure: false)
            own = shared_library('own', 'own.c', install: true)
            python.extension_module('answer', 'answer.c', link_with: own, install: true)
            """,
        "own.c": "int own(void) { return 0; }",
    },
    "scikit_build_core.build": {
        "answer.c": EXTENSION,
        "CMakeLists.txt": """\
            cmake_minimum_required(VERSION 3.18)
            project(answer C)
            find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
            python_add_library(answer MODULE answer.c WITH_SOABI)
            install(TARGETS answer DESTINATION .)
            """,
    },
}


def c_recipe(store, system, answer, platform=EL8):
    name = f"{system}-answer-{answer}"
    argument = f"{'' if system == 'autotools' else '-D'}answer={answer}"
    toml = f'build = {{ system = "{system}", args = ["{argument}"], test = true }}'
    store.recipe(
        name, files=C_SOURCES | C_PROJECTS[system], toml=f'platform = "{platform}"\n{toml}'
    )
    return name


def python_recipe(store, name, backend, *, needs="", built_with="", python="3", platform=EL8):
    project = f"""\
        build-system = {{ requires = [{built_with}], build-backend = "{backend}" }}
        [project]
        name = "answer"
        version = "1.0"
        description = "42"
        requires-python = ">={python}"
        dependencies = [{needs}]
        """
    test = "import answer, os\ndef test(): assert answer.__file__.startswith(os.environ['out'])"
    files = BACKENDS[backend] | {"pyproject.toml": project, "tests/test_answer.py": test}
    toml = f'platform = "{platform}"\nbuild = {{ system = "python", test = true }}'
    tools = {"mesonpy": ["ninja", "patchelf"], "scikit_build_core.build": ["cmake", "ninja"]}
    store.recipe(name, files=files, toml=toml, tools=tools.get(backend, ()))


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("system", C_PROJECTS)
def test_a_library_lands_in_lib_and_its_program_runs(store, system, platform):
    path = store.realise(c_recipe(store, system, 42, platform))
    assert output_of(path / "bin/ask") == "42"
    assert (path / "lib/libanswer.so").exists() and not list(path.glob("lib/*.la"))


@pytest.mark.large
@pytest.mark.parametrize("system", C_PROJECTS)
def test_a_failing_test_fails_the_build_and_a_passing_one_is_reproduced(store, system):
    name = c_recipe(store, system, 41)
    store("realise", name, code=1)
    assert "fail" in store("log", name).stdout.lower()
    store("realise", name := c_recipe(store, system, 42))
    store("audit", name)


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize(
    "backend",
    [
        b if b[0] in "sh" and "kit" not in b else pytest.param(b, marks=pytest.mark.large)
        for b in BACKENDS
    ],
)
def test_a_backend_builds_a_package_whose_tests_import_what_was_installed(store, backend, platform):
    python_recipe(store, name := f"py3-{backend}", backend, platform=platform)
    code = "import answer; print(answer.__doc__)"
    assert store("run", name, "--", "python3", "-c", code).stdout == "42\n"


@pytest.mark.large
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_backend_is_reproducible(store, backend):
    python_recipe(store, name := f"py3-{backend}", backend)
    store("realise", name)
    store("audit", name)


def test_a_missing_requirement_fails_the_build_by_name(store):
    # The build tools have pluggy, which must not count.
    python_recipe(store, "py3-needy", "flit_core.buildapi", needs='"pluggy>=1"')
    assert "needs pluggy>=1 at run time" in store("realise", "py3-needy", code=1).stderr
    python_recipe(store, "py3-needy", "flit_core.buildapi", built_with='"cython"')
    assert "cython: add it to build-requires" in store("realise", "py3-needy", code=1).stderr
    python_recipe(store, "py3-needy", "flit_core.buildapi", python="3.99")
    assert "needs Python >=3.99" in store("realise", "py3-needy", code=1).stderr


@pytest.mark.large
@pytest.mark.parametrize("platform", [EL8, DEB13])
def test_the_tools_pass_their_checks(store, platform):
    tools = ["pkg-config", "perl", "autotools", "bison", "flex", "gfortran", "py3-cython"]
    assert len(store("realise", *tools, "--platform", platform).stdout.split()) == len(tools)
