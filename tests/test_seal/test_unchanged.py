"""What worked in the build works after sealing, or the build says why it cannot."""

import gzip
import zipfile

import pytest

from store.objects.embedded_prefixes import sandbox_prefix
from tests.support.driver import output_of

OPENER = """
    #include <dlfcn.h>
    #include <stdio.h>
    int main(void) {
        void *plugin = dlopen("libplug.so", RTLD_NOW);
        puts(plugin ? ((char *(*)(void))dlsym(plugin, "name"))() : dlerror());
    }
"""
# Without our wrapper and conda's RPATH, as a vendor would link.
VENDOR = "gcc -dumpspecs >plain.specs; /usr/bin/gcc -specs=plain.specs"


def plugin(name, folder):
    source = f'char *name() {{ return "{name}"; }}'
    return f"mkdir -p {folder}; echo '{source}' | gcc -shared -fPIC -xc - -o {folder}/libplug.so"


def test_search_paths_that_worked_in_the_build_work_after_it(store):
    store.recipe("plugins", plugin("required", "$out/lib/extra"), tools=["gcc"])
    script = f"""
        for lib in lib lib64 lib/x86_64-linux-gnu; do {plugin("token", "$out/$lib/plug")}; done
        {plugin("beside", "$out/bin")}
        gcc open.c -ldl -Wl,-rpath,'$ORIGIN/../$LIB/plug' -o $out/bin/token
        mkdir $out/libexec
        gcc open.c -ldl -Wl,-rpath,/usr/lib/extra -o $out/libexec/merged
        # Only an RPATH, not a RUNPATH, also serves the libraries that a program loads.
        {VENDOR} -shared -fPIC -Dmain=start open.c -ldl -o $out/lib/libstart.so
        echo 'int start(); int main() {{ start(); }}' | gcc -xc - -L$out/lib -lstart \\
            -Wl,--disable-new-dtags,-rpath,$out/lib:$out/lib/plug -o $out/bin/inherited
        for program in bin/token libexec/merged bin/inherited; do $out/$program; done >$out/before
    """
    store.recipe("searches", script, files={"open.c": OPENER}, requires=["plugins"], tools=["gcc"])
    path = store.realise("searches")
    after = [output_of(path / name) for name in ("bin/token", "libexec/merged", "bin/inherited")]
    assert after == (path / "before").read_text().split() == ["token", "required", "token"]


def test_a_copied_library_loads_the_required_one_or_fails_its_build(store):
    script = (
        "mkdir $out/lib; echo 'int ours() { return 5; }' | gcc -shared -xc - -o $out/lib/libz.so.1"
    )
    store.recipe("ourz", f"{script} -Wl,-soname,libz.so.1", tools=["gcc"])
    script = f"""
        mkdir $out/lib; echo 'int ours(); int get() {{ return ours(); }}' >v.c
        {VENDOR} -shared -fPIC v.c /usr/lib/libz.so.1 -o $out/lib/libv.so"""
    store.recipe("copied", script, requires=["ourz"], tools=["gcc"])
    assert "lib/libv.so needs libz.so.1 of ourz" in store("realise", "copied", code=1).stderr
    script += " -Wl,-rpath,'$ORIGIN'\n"
    script += "mkdir $out/bin; echo 'int get(); int main() { return get() - 5; }' |"
    script += " gcc -xc - -L$out/lib -lv -o $out/bin/user"
    store.recipe("copied", script, requires=["ourz"], tools=["gcc"])
    assert output_of(store.realise("copied") / "bin/user") == ""


def test_a_prefix_inside_a_cmake_function_is_found_from_any_caller(store):
    script = """
        mkdir -p $out/share $out/lib/cmake/gen; echo made >$out/share/t.in
        cat >$out/lib/cmake/gen/genConfig.cmake <<END
        set(TOP $out/share/t.in)
        FUNCTION (by_function)
          configure_file($out/share/t.in function)
        ENDFUNCTION()
        macro(by_macro)
          configure_file("$out/share/t.in" macro)
        endmacro()
        set(BRACKET [=[$out/share/t.in]=])
        END
    """
    store.recipe("gen", script)
    lists = """
        cmake_minimum_required(VERSION 3.20)
        project(user NONE)
        find_package(gen REQUIRED)
        by_function()
        by_macro()
        configure_file(${TOP} top)
        configure_file(${BRACKET} bracket)
    """
    script = "cmake -B b -G Ninja; cd b; cat function macro top bracket >$out/all"
    files = {"CMakeLists.txt": lists}
    store.recipe("gen-user", script, files=files, tools=["cmake", "gen", "ninja"])
    assert (store.realise("gen-user") / "all").read_text() == "made\n" * 4


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        ("echo $out >p; zip -q0 $out/a.jar p", "a.jar is an archive with the prefix"),
        ("echo $out >p; zip -q9 $out/a.jar p", "a.jar is an archive with the prefix"),
        ("echo $out | xz >$out/a.xz", "a.xz is an archive with the prefix"),
        ("printf '%.200s\\0' $out/share >$out/fixed", "fixed holds the prefix of stays cut short"),
        (
            "echo $out | sed 's/./&\\x00\\x00\\x00/g' >$out/wide",
            "wide holds the prefix of stays in",
        ),
    ],
)
def test_a_prefix_that_cannot_be_rewritten_fails_the_build(store, script, problem):
    store.recipe("stays", script)
    assert problem in store("realise", "stays", code=1).stderr


def test_kept_archives_stay_whole_and_other_paths_of_the_sandbox_are_named(store):
    script = """
        mkdir -p $out/share/man
        echo $out >p; zip -q0 $out/a.jar p; gzip -n <p >$out/share/man/a.1.gz
        echo "data=$PWD/data" >$out/conf; printf 'x\\0%s\\0' $PWD/main.c >$out/asserts
        echo "see https://example.org/build/src" >$out/notes
    """
    store.recipe("named", script, toml='seal.keep-prefixes = ["a.jar"]')
    said, path = store("realise", "named").stderr, store.path("named")
    assert "share/man/a.1.gz is an archive with the prefix" in said and "stays in conf\n" in said
    expected = f"{sandbox_prefix('named')}\n".encode()
    assert zipfile.ZipFile(path / "a.jar").read("p") == expected
    assert gzip.decompress((path / "share/man/a.1.gz").read_bytes()) == expected
