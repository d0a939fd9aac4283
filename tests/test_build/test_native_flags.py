"""`-march=native` gives the platform's code, unless the processor is in the id."""

import json
import subprocess
from pathlib import Path

import pytest

from derivations.catalogue import Catalogue
from derivations.plan import host_processor
from derivations.plan.plan_builds import plan
from store.errors import StoreError
from store.realise.realise import realise_targets
from tests.support.driver import COMMAND, opened, write_files
from tests.support.stores import seed

pytestmark = pytest.mark.skipif(
    " sse4_2" not in Path("/proc/cpuinfo").read_text(), reason="needs an x86-64 with SSE 4.2"
)
WARNING = "got code for the platform"
LOOP = "void f(int *a, int *b) { for (int i = 0; i < 64; i++) a[i] *= b[i] < 0 ? 3 : b[i]; }"
# Runs each line of `commands`, and requires the note and the code that `plain` gives.
EACH = """
    echo '-O3 "-march=native"' >inner; echo @inner >outer
    while read -r command; do
        echo "$command"; rm -f /tmp/.store-native
        eval "$command" -O3 -c $source -o tried.o </dev/null
        test -e /tmp/.store-native
        cmp tried.o plain.o
    done <commands
"""


def tries(store, name, source, plain, commands, tools, *words):
    files = {**source, "commands": "\n".join([*commands, ""])}
    script = f"source={next(iter(source))}; {plain} -O3 -c $source -o plain.o\n{EACH}"
    store.recipe(name, script, files=files, tools=tools)
    assert WARNING in store("realise", name, *words).stderr


def spellings(compiler, program):
    return [
        f"{compiler} -march=native",
        f"{compiler} -mtune=native",
        f"{compiler} @outer",
        f"{program} -march=native -mtune=native",
        f"{program} @outer",
    ]


def test_gcc_gives_the_platforms_code_however_it_is_called(store, new_store):
    commands = [*spellings("gcc", "/usr/bin/gcc"), "env -i /usr/bin/cc -march=native"]
    commands += ["gcc -mcpu=native", "x86_64-conda-linux-gnu-cc -march=native"]
    tries(store, "native-gcc", {"f.c": LOOP}, "gcc", commands, ["gcc"])
    # An area's directories are mounted whole, and must not hide gcc's specs.
    seed(store, area := new_store().root, "gcc", "shell")
    tries(new_store(), "native-gcc", {"f.c": LOOP}, "gcc", commands, ["gcc"], "--reference", area)


def test_a_cmake_project_gets_the_platforms_code_and_other_builds_no_warning(store):
    files = {
        "CMakeLists.txt": """
            cmake_minimum_required(VERSION 3.20)
            project(p C)
            add_compile_options(-march=native)
            add_library(p p.c)
        """,
        "p.c": "#ifdef __SSE4_2__\n#error native\n#endif\n",
    }
    store.recipe(
        "adds-native", "cmake -B b; make -C b", files=files, tools=["gcc", "cmake", "make"]
    )
    assert WARNING in store("realise", "adds-native").stderr
    script = """echo 'char *s = S;' >native.c; gcc '-DS="-march=native"' -c native.c
        grep -q -- -march=native native.o"""
    store.recipe("says-native", script, tools=["gcc"])
    assert WARNING not in store("realise", "says-native").stderr


MACROS = "for cc in gcc /usr/bin/gcc; do $cc -march=native -dM -E - </dev/null | grep SSE4_2; done"


@pytest.fixture
def wants(store):
    toml = f"[build]\nnative = true\nscript = {json.dumps(MACROS)}"
    store.recipe("wants-native", toml=toml, tools=["gcc"])


def test_a_recipe_that_wants_it_has_the_processor_in_its_id(store, wants, tmp_path):
    done = store("realise", "wants-native")
    assert WARNING not in done.stderr
    assert (
        opened(done.stdout.strip()).manifest.derivation.processor == host_processor.host_processor()
    )

    text = Path("/proc/cpuinfo").read_text()
    write_files(
        tmp_path, {"fewer": text.replace(" sse4_2", ""), "same": text.replace("MHz", "mhz")}
    )
    for name, is_same in (("fewer", False), ("same", True)):
        bound = ["bwrap", "--dev-bind", "/", "/", "--bind", tmp_path / name, "/proc/cpuinfo"]
        command = [*bound, *COMMAND, "path", "wants-native"]
        planned = subprocess.run(command, env=store.environment(), capture_output=True, text=True)
        assert "wants-native/1.0-" in planned.stdout, planned.stderr
        assert (planned.stdout == done.stdout) == is_same


def test_it_is_not_built_on_another_processor(store, wants, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(host_processor, "host_processor", lambda: "another")
        steps = plan(Catalogue([str(store.recipes)]), ["wants-native"])
    with store.context() as context, pytest.raises(StoreError, match="planned for the processor"):
        realise_targets(context, steps)


def test_a_project_that_gives_the_flag_has_the_processor_in_its_ids(store, tmp_path):
    store.recipe("project-native", "gcc -dM -E - </dev/null | grep SSE4_2", tools=["gcc"])
    project = write_files(tmp_path / "project", {"store.toml": 'flags.c = ["-march=native"]'})
    path = store.realise("project-native", "--project", project)
    assert opened(path).manifest.derivation.processor


@pytest.mark.large
@pytest.mark.parametrize("platform", ["el8_amd64_gcc13", "deb13_amd64_gcc14"])
def test_gfortran(store, platform):
    source = {"f.f90": "subroutine f(a, b)\nreal a(64), b(64)\na = a * b + 1\nend\n"}
    commands = spellings("gfortran", "/usr/bin/gfortran")
    tries(store, "native-f", source, "gfortran", commands, ["gfortran"], "--platform", platform)


@pytest.mark.large
def test_clang_and_hipcc(store):
    commands = spellings("clang", "/usr/lib/llvm-22/bin/clang")
    tries(store, "native-clang", {"f.c": LOOP}, "clang", commands, ["hipcc"])
    commands = [
        "hipcc --offload-arch=native",
        "hipcc -march=native",
        "hipcc -Xarch_host -march=native",
    ]
    source = {"k.hip": f"#include <hip/hip_runtime.h>\n__global__ void k() {{}}\n{LOOP}"}
    commands = [f"{command} -cuid=same" for command in commands]
    tries(store, "native-hip", source, "hipcc -cuid=same", commands, ["hipcc"])


@pytest.mark.large
def test_nvcc(store):
    commands = ["nvcc -arch=native", "nvcc -arch native", "nvcc -Xcompiler -march=native"]
    commands += ["nvcc -Xcompiler=-O3,-march=native", "nvcc -ccbin /usr/bin/g++ -Xcompiler @outer"]
    # Its symbols depend on the command line, so only the machine code is compared.
    code = 'code() { "${@:1:$#-1}" all.o; objcopy -O binary -j .text all.o "${@: -1}"; }; code'
    source = {"k.cu": f"__global__ void k() {{}}\n{LOOP}"}
    tries(store, "native-cuda", source, f"{code} nvcc", [f"code {c}" for c in commands], ["cuda"])
