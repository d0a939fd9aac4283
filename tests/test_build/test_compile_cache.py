"""A hit gives the bytes that a compile would."""

import shutil
import sys
from pathlib import Path

import pytest

from derivations.catalogue import BUILT_IN, Catalogue
from derivations.plan.compile_cache_isolation import CATALOGUE_OWNER
from derivations.plan.plan_builds import plan
from derivations.recipes.project import read_project
from tests.support.driver import REPOSITORY, write_files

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


RETURNS = "extern char value[]; int main() { return value[0]; }"
DATA = ".data; .globl value; value:"


def test_what_the_assembler_reads_is_noticed(store):
    files = {
        "v.c": RETURNS,
        "include.S": f'{DATA}\n.include "value.inc"\n',
        "plain.s": f'{DATA}\n.INCLUDE "value.inc"\n',
        "binary.S": f'{DATA}\n.incbin "value.bin"\n',
        "inline.c": f'asm("{DATA} .include \\"value.inc\\"; .text");',
        "split.c": f'asm("{DATA} ." "inc" "bin\\t\\"value.bin\\"; .text");',
        "macro.S": f'{DATA}\n.macro take name\n.include "\\name"\n.endm\ntake value.inc\n',
        "symbol.S": f"{DATA} .byte VALUE\n",
        "header.h": f'asm("{DATA} .include \\"value.inc\\"; .text");',
        "empty.c": "",
        "plain.rsp": "-c plain.s",
        "outer.rsp": "@inner.rsp",
        "inner.rsp": "-Wa,@options",
    }
    commands = [
        *(f"gcc -c {name}" for name in ("include.S", "binary.S", "inline.c", "macro.S")),
        *("gcc -c plain.s", "gcc -c split.c", "gcc @plain.rsp", "gcc -c symbol.S @outer.rsp"),
        *("gcc -c symbol.S -Wa,@options", "gcc -c symbol.S -Xassembler @options"),
        *("gcc -c symbol.S -Wa,value.set", "gcc -c -fpch-preprocess -include header.h empty.c"),
        *("ccache gcc -c include.S", "/usr/bin/ccache /usr/bin/gcc -c symbol.S -Wa,@options"),
    ]
    compiles = "\n".join(
        f"{command} -o o.o; gcc v.c o.o; ./a.out || echo $?" for command in commands
    )
    script = f"""
        gcc -x c-header -c header.h
        for value in 1 2; do
            echo ".byte $value" >value.inc; printf "\\\\$value" >value.bin
            echo "--defsym=VALUE=$value" >options; echo "VALUE=$value" >value.set
            {compiles}
        done >$out/values
    """
    store.recipe("assembled", script, files=files, tools=["gcc"])
    values = (store.realise("assembled") / "values").read_text().split()
    assert values == ["1"] * len(commands) + ["2"] * len(commands)


def test_files_that_flags_name_are_noticed(store):
    """Each command must give what it gives without the cache, and differ the second time."""
    source = """
        #include <stdlib.h>
        __attribute__((noinline))
        int f(int n) { int s = 0; while (n--) s += n % 3 ? rand() : 7; return s; }
        int main(int count, char **words) { return f(atoi(words[1])) & 0; }
    """
    script = """
        same() {
            CCACHE_DISABLE=1 "${@:2}" -c v.c; cp v.o $1-$level.o
            "${@:2}" -c v.c; cmp v.o $1-$level.o
            if [ $level = 2 ] && cmp $1-1.o $1-2.o; then exit 1; fi
        }
        mkdir tools
        gcc -O2 -fprofile-generate -c v.c; gcc -fprofile-generate v.o -o train
        for level in 1 2; do
            flag=$([ $level = 1 ] && echo -fstack-protector-all || echo -fno-ident)
            echo $flag >inner; echo @inner >outer
            same response gcc @outer
            printf '*cc1:\\n+ %s\\n\\n' $flag >inner.specs
            echo '%include <inner.specs>' >outer.specs
            same specs gcc -specs=outer.specs
            printf '#!/bin/sh\\nexec /usr/bin/as --defsym level=%s "$@"' $level >tools/as
            chmod +x tools/as
            same prefix gcc -Btools/
            rm -f v.gcda; ./train $((level == 1 ? 0 : 100000))
            same profile gcc -O2 -fprofile-use
        done
    """
    store.recipe("flagged", script, files={"v.c": source}, tools=["gcc"])
    store.realise("flagged")


def test_response_files_and_a_builds_own_ccache_still_hit(store):
    script = f"""
        {LOG} export CCACHE_DEPEND=1 CCACHE_IGNOREOPTIONS='-O*'
        echo '-c "t.c"' >words
        for time in 1 2; do gcc @words; ccache gcc -O2 -c t.c; done
    """
    source = "struct { int include, includes; } s; int f() { return s.include + s.includes; }"
    store.recipe("responds", script, files={"t.c": source}, tools=["gcc"])
    assert hits(store.realise("responds")) == 2


def test_links_and_probes_skip_the_cache(store):
    script = f"""
        {LOG} mkdir -p CMakeFiles/cmTC_1.dir meson-private; cp t.c conftest.c
        gcc t.c -o t; gcc -E t.c; gcc -c conftest.c
        gcc -c t.c -o CMakeFiles/cmTC_1.dir/t.o; gcc -c t.c -o $PWD/meson-private/t.o
        install -D t.c sub/conftest.c; gcc -c sub/conftest.c
        guess=$(mktemp -d /tmp/cgXXXXXX); cp t.c $guess/dummy.c; cc -c $guess/dummy.c
        test ! -e $out/log
        for time in 1 2; do gcc -c t.c; gcc -S t.c; done
    """
    store.recipe("probing", script, files={"t.c": "int main() {}"}, tools=["gcc"])
    assert hits(store.realise("probing")) == 2


def test_a_package_has_its_cache_to_itself(store, tmp_path):
    store.realise("gcc")
    store.cache = tmp_path / "cache"
    script = f"""
        {LOG} ls $CCACHE_DIR | grep -c planted >$out/found || true
        gcc -c t.c; touch $CCACHE_DIR/planted
    """

    def build(name, comment, toml="", words=()):
        """Returns the number of hits, and whether it saw what an earlier build wrote."""
        store.recipe(
            name, f"{script} # {comment}", files={"t.c": "int t;"}, tools=["gcc"], toml=toml
        )
        path = store.realise(name, *words)
        return hits(path), (path / "found").read_text() == "1\n"

    assert build("owner", "first", 'options.targets = ["a"]') == (0, False)
    assert build("owner", "first", 'options.targets = ["a"]', ["--set", "owner.targets=b"]) == (
        1,
        True,
    )
    file = store.recipes / "owner/recipe.toml"
    file.write_text(file.read_text().replace('"1.0"', '"2.0"'))
    assert hits(store.realise("owner")) == 1
    assert build("owner", "checked", 'check.script = "test ! -e $CCACHE_DIR"') == (1, True)
    assert build("stranger", "first") == (0, False)
    assert build("owner", "in another group", 'group = "other"') == (0, False)
    store.recipes = tmp_path / "another-project"
    assert build("owner", "of another project") == (0, False)


def test_the_catalogue_owns_only_what_no_project_has_a_say_in(tmp_path):
    def owner(project, files, *overrides):
        directory = write_files(tmp_path / project, {"store.toml": "", "recipes/.keep": ""} | files)
        found = read_project(str(directory / "store.toml"))
        catalogue = Catalogue([f"{directory}/recipes"], found)
        return plan(catalogue, ["py3-torch-rocm"], overrides=overrides)[0].owner

    def copied(name):
        return {f"recipes/{name}": Path(BUILT_IN, name).read_bytes()}

    shutil.copytree(f"{BUILT_IN}/cmake", tmp_path / "tool/recipes/cmake")
    assert owner("plain", {}, "py3-torch-rocm.targets=gfx942") == CATALOGUE_OWNER
    assert owner("targets", {"store.toml": 'targets.rocm = ["gfx90a"]'}) == CATALOGUE_OWNER
    owners = {
        owner("tool", {}),
        owner("flags", {"store.toml": 'flags.cxx = ["-fplugin=x"]'}),
        owner("template", copied("templates/debian.toml")),
        owner("platform", copied("platforms/deb13_amd64_gcc14.toml")),
    }
    assert len(owners - {CATALOGUE_OWNER}) == 4


def test_a_project_starts_from_a_copy_of_the_catalogues_cache(store, tmp_path, monkeypatch):
    store.realise("gcc")
    store.cache = tmp_path / "cache"
    code = copy_of_the_code(tmp_path, monkeypatch)
    own, catalogue = store.recipes, code / "derivations/catalogue"
    for directory, name, expected in ((catalogue, "a", 0), (own, "b", 1), (catalogue, "b", 1)):
        store.recipes = directory
        script = f"{LOG} echo 'int a;' >a.c; echo 'int b;' >b.c; gcc -c a.c # {directory.name}"
        store.recipe("adapted", f"{script}\n[ {name} = a ] || gcc -c b.c", tools=["gcc"])
        store.recipes = own
        assert hits(store.realise("adapted")) == expected
        shutil.rmtree(directory / "adapted")


def test_the_size_limit_is_for_all_packages_together(store, tmp_path):
    store.realise("gcc")
    store.cache = tmp_path / "cache"
    store.settings.write_text('compile-cache-size = "5M"')
    for number, name in enumerate(("one", "two", "one", "three")):
        script = f"head -c 2000000 /dev/urandom >$CCACHE_DIR/any # {number}"
        store.recipe(f"sized-{name}", script, tools=["gcc"])
        store.realise(f"sized-{name}")
    left = {path.name.split("-")[1] for path in store.cache.glob("compile/*")}
    assert left == {"one", "three"}


def copy_of_the_code(tmp_path, monkeypatch):
    """Makes the commands of a test run a copy of store, which the test may change."""
    code = tmp_path / "code"
    for name in ("derivations", "sandbox", "store"):
        shutil.copytree(REPOSITORY / name, code / name)
    shutil.copy(REPOSITORY / "cli.py", code)
    monkeypatch.setattr("tests.support.driver.COMMAND", [sys.executable, str(code / "cli.py")])
    return code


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

    module = copy_of_the_code(tmp_path, monkeypatch) / "store/objects/launch/shebang_line.py"
    module.write_text(module.read_text().replace("$(command", "$(: another trampoline; command"))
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


@pytest.mark.large
def test_what_only_fortran_and_clang_read_is_noticed(store):
    script = """
        same() {
            CCACHE_DISABLE=1 "${@:2}" -c -o v.o; cp v.o $1-$n.o
            "${@:2}" -c -o v.o; cmp v.o $1-$n.o
            if [ $n = 2 ] && cmp $1-1.o $1-2.o; then exit 1; fi
        }
        printf 'include "n.inc"\\nprint *, n\\nend\\n' >include.F90
        printf 'use m\\nprint *, n\\nend\\n' >use.F90
        printf 'char data[] = {\\n#embed "n.inc"\\n};' >embed.c
        echo 'int f1(int *p) { return *p; } int f2(int *p) { return p[1]; }' >f.c
        echo 'asm(".include \\"n.s\\"");' >inline.c
        for n in 1 2; do
            echo "integer, parameter :: n = $n" >n.inc
            printf 'module m\\ninclude "n.inc"\\nend\\n' >m.F90; gfortran -c m.F90
            same include gfortran include.F90
            same module gfortran use.F90
            same embed clang -std=c23 embed.c
            echo "fun:f$n" >list
            same ignored clang -fsanitize=undefined -fsanitize-ignorelist=list f.c
            same profiled clang -fprofile-instr-generate -fprofile-list=list f.c
            echo ".byte $n" >n.s
            same inline clang inline.c
            echo -O$((n - 1)) >own.cfg
            same configured clang --config ./own.cfg f.c
            CCC_OVERRIDE_OPTIONS="#+-O$((n - 1))" same overridden clang f.c
        done
    """
    store.recipe("reads-more", script, tools=["gfortran", "hipcc"])
    store.realise("reads-more", "--platform", "deb13_amd64_gcc14")


def test_a_new_zlib_keeps_the_cache_as_the_compiler_has_its_own(store, tmp_path):
    (name,) = (file.name for file in store.realise("gcc").glob("lib/libz.so.1.*"))
    store.cache = tmp_path / "cache"
    for value in (1, 2):
        script = f"""
            mkdir $out/lib; ln -s {name} $out/lib/libz.so.1
            echo 'int ours = {value};' | gcc -shared -xc - -o $out/lib/{name} -Wl,-soname,libz.so.1
        """
        store.recipe("own-zlib", script, tools=["gcc"])
        script, files = f"{LOG}gcc -g -gz -c a.c", {"a.c": "int a;"}
        store.recipe("above", script, files=files, requires=["own-zlib"], tools=["gcc"])
        assert hits(store.realise("above")) == value - 1
