"""A hit gives the bytes that a compile would."""

import shutil
import sys

import pytest

from tests.support.driver import REPOSITORY

LOG = "export CCACHE_STATSLOG=$out/log\n"
VALUE = "gcc v.o -o v && { ./v || echo $? >>$out/value; }\n"


def hits(path):
    return (path / "log").read_text().count("_cache_hit")


def test_the_compile_cache_serves_c_and_cpp_across_rebuilds(store, tmp_path):
    store.realise("gcc")
    store.cache = tmp_path / "cache"
    for edit in ("first", "second"):
        script = f"""
            # {edit}
            export CCACHE_STATSLOG=$out/log
            cc -c a.c && g++ -c b.cpp
        """
        store.recipe("cached", script, files={"a.c": "int a;", "b.cpp": "int b;"}, tools=["gcc"])
        log = (store.realise("cached") / "log").read_text()
        assert log.count("preprocessed_cache_hit") == (2 if edit == "second" else 0)


def test_another_toolchain_gets_another_compile_cache(store, tmp_path):
    store.realise("gcc")
    store.cache = tmp_path / "cache"
    for value in (1, 2):
        # The driver stays the same, as when only cc1 changes, so ccache can't tell by itself.
        script = f"""
            mkdir $out/bin $out/share
            echo -DVALUE={value} >$out/share/flags
            printf '#!/bin/sh\\nexec /usr/bin/gcc $(cat /usr/share/flags) "$@"' >$out/bin/my-gcc
            chmod +x $out/bin/my-gcc
        """
        store.recipe(
            "my-gcc", script, requires=["gcc"], toml='toolchain.compilers = ["bin/my-gcc"]'
        )
        script = "my-gcc -c v.c && gcc v.o -o v && { ./v || echo $? >$out/value; }"
        store.recipe(
            "valued", script, files={"v.c": "int main() { return VALUE; }"}, tools=["my-gcc"]
        )
        assert (store.realise("valued") / "value").read_text() == f"{value}\n"


def test_a_header_that_a_new_dependency_brings_is_noticed(store):
    source = """
        #if __has_include(<fast.h>)
        int main() { return 2; }
        #else
        int main() { return 1; }
        #endif
    """
    store.recipe("fast-h", "mkdir $out/include; touch $out/include/fast.h")
    for value, requires in (("1", []), ("2", ["fast-h"])):
        script = f"gcc -MD -c v.c; {VALUE}"
        store.recipe("probes", script, files={"v.c": source}, requires=requires, tools=["gcc"])
        assert (store.realise("probes") / "value").read_text().split() == [value]


def test_a_shadowing_header_and_a_new_date_are_noticed(store):
    script = f"""
        mkdir a b; echo '#define V 1' >b/v.h
        printf '#include <v.h>\\nint main() {{ return V; }}' >v.c
        gcc -MD -Ia -Ib -c v.c; {VALUE}
        echo '#define V 2' >a/v.h
        gcc -MD -Ia -Ib -c v.c; {VALUE}
        echo 'int main() {{ return __DATE__[10] - 48; }}' >v.c
        for year in 2003 2004; do
            SOURCE_DATE_EPOCH=$(date -d $year-06-01 +%s) gcc -MD -c v.c; {VALUE}
        done
    """
    store.recipe("shadowed", script, tools=["gcc"])
    assert (store.realise("shadowed") / "value").read_text().split() == ["1", "2", "3", "4"]


def test_what_the_preprocessor_hides_is_noticed(store):
    script = f"""
        {LOG}
        for text in 'int a, b;' 'int a,      b;'; do
            echo "$text" >columns.c
            CCACHE_DISABLE=1 gcc -g -c columns.c; mv columns.o plain.o
            gcc -g -c columns.c; cmp columns.o plain.o
        done
        echo 'int main() {{ return V; }}' >v.c
        for value in 1 2 2; do
            echo "#define V $value" >all.h
            gcc -x c-header -c all.h -o all.h.gch
            gcc -Winvalid-pch -Werror -include all.h -c v.c; {VALUE}
        done
    """
    store.recipe("hidden", script, tools=["gcc"])
    path = store.realise("hidden")
    assert (path / "value").read_text().split() == ["1", "2", "2"]
    assert hits(path) == 2


def test_it_still_hits_after_the_compilers_are_sealed_with_another_trampoline(
    store, new_store, tmp_path, monkeypatch
):
    driver = """
        #!/usr/bin/gawk -E
        BEGIN { for (i = 1; i < ARGC; i++) words = words " " ARGV[i] }
        BEGIN { exit system("/usr/bin/gcc" words) }
    """
    store.recipe(
        "awk-gcc",
        "install -D awk-gcc $out/bin/awk-gcc",
        files={"awk-gcc": driver.lstrip()},
        requires=["gcc", "shell"],
        toml='toolchain.compilers = ["bin/awk-gcc"]',
    )
    script = f"{LOG} awk-gcc -c t.c; gcc -c t.c -o plain.o"
    store.recipe("resealed", script, files={"t.c": "int resealed;"}, tools=["awk-gcc"])
    later = new_store("gcc", "shell")
    assert hits(store.realise("resealed")) == 0

    code = tmp_path / "code"
    for name in ("derivations", "sandbox", "store"):
        shutil.copytree(REPOSITORY / name, code / name)
    shutil.copy(REPOSITORY / "cli.py", code)
    module = code / "store/views/launchers.py"
    module.write_text(module.read_text().replace("$(command", "$(: another trampoline; command"))
    monkeypatch.setattr("tests.support.driver.COMMAND", [sys.executable, str(code / "cli.py")])
    assert later.content("awk-gcc") != store.content("awk-gcc")
    assert hits(later.realise("resealed")) == 2


@pytest.mark.large
@pytest.mark.parametrize(
    ("tool", "platform", "command"),
    [
        ("hipcc", "deb13_amd64_gcc14", "hipcc -O2 --offload-arch=gfx942 -Ia -x hip -c k.cu -o k.o"),
        (
            "cuda",
            "el8_amd64_gcc13",
            "nvcc -Ia -gencode arch=compute_80,code=sm_80 "
            "-gencode arch=compute_90,code=sm_90 -c k.cu -o k.o",
        ),
    ],
)
def test_gpu_objects_are_the_same_with_and_without_it(store, tool, platform, command):
    source = """
        #ifdef __HIP__
        #include <hip/hip_runtime.h>
        #endif
        #if __CUDA_ARCH__ == 900 || __HIP_DEVICE_COMPILE__
        #include <v.h>
        #else
        #define V 0
        #endif
        static __device__ int counter;
        __global__ void count() { counter += V; }
    """
    script = f"""
        {LOG} mkdir a
        for value in 1 2 2; do
            echo "#define V $value" >a/v.h
            CCACHE_DISABLE=1 {command}; mv k.o plain.o
            {command}; cmp k.o plain.o
        done
    """
    store.recipe(f"with-{tool}", script, files={"k.cu": source}, tools=[tool])
    assert hits(store.realise(f"with-{tool}", "--platform", platform)) == 1
