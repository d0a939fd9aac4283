"""A library is built for several CPU targets, and each host loads the best that it can run."""

import json
import re
import shutil
from pathlib import Path

import pytest

from derivations.errors import InputError
from derivations.plan.plan_builds import plan
from tests.support.driver import REPOSITORY, output_of, write_files
from tests.support.examples import moved_export_of

pytestmark = pytest.mark.skipif(
    " avx2" not in Path("/proc/cpuinfo").read_text(), reason="needs an x86-64 with AVX2"
)
QEMU = shutil.which("qemu-x86_64")
needs_qemu = pytest.mark.skipif(not QEMU, reason="needs qemu-user")
TARGETS = 'targets.cpu = ["x86-64-v3", "x86-64-v2"]\n'
LEVEL = """
    const char *LEVEL(void) {
    #if defined __AVX2__
        return "v3";
    #elif defined __SSE4_2__
        return "v2";
    #endif
        return "plain";
    }
"""
FILES = {
    "level.c": LEVEL,
    "both.c": """
        #include <stdio.h>
        const char *own(void), *inner(void), *below(void);
        void show(void) { printf("%s %s %s", own(), inner(), below()); }
    """,
}
# As OpenBLAS does, it names its file for the target. One library lies in a directory of its own.
SCRIPT = """
    mkdir -p $out/lib/private; file=libshow-$CPU_TARGET.so
    gcc -shared -fPIC -DLEVEL=inner level.c -o $out/lib/private/libinner.so
    gcc -shared -fPIC -DLEVEL=own level.c both.c -Wl,-soname,libshow.so.1 -o $out/lib/$file \\
        -L$out/lib/private -linner -lbelow '-Wl,-rpath,$ORIGIN/private'
    ln -s $out/lib/$file $out/lib/libshow.so.1
    ln -s libshow.so.1 $out/lib/libshow.so
"""
MAIN = {"main.c": "void show(void); int main(void) { show(); }"}


def asking(script):
    return f"[build]\ncpu-targets = true\nscript = {json.dumps(script)}"


@pytest.fixture
def project(store, tmp_path):
    script = "mkdir $out/lib; gcc -shared -fPIC -DLEVEL=below level.c -o $out/lib/libbelow.so"
    store.recipe("cpu-below", script, files=FILES, tools=["gcc"])
    store.recipe("cpu-lib", files=FILES, toml=asking(SCRIPT), tools=["gcc"], requires=["cpu-below"])
    script = "mkdir $out/bin; gcc main.c -lshow -o $out/bin/show"
    store.recipe("cpu-app", script, files=MAIN, tools=["gcc"], requires=["cpu-lib"])
    return write_files(tmp_path / "work", {"store.toml": TARGETS})


def moved_export(store, project, *words):
    store("export", "cpu-app", "--to", project.parent / "tree", *words, cwd=project)
    return (project.parent / "tree").rename(project.parent / "moved")


def shown_without(features, *command):
    return output_of(*command, env={"GLIBC_TUNABLES": f"glibc.cpu.hwcaps={features}"})


def test_a_host_gets_the_best_that_it_can_run(store, project):
    path = store.realise("cpu-app", "--project", project)
    for top in (path, moved_export(store, project)):
        shown = [shown_without(lacked, top / "bin/show") for lacked in ("", "-AVX2", "-SSE4_2")]
        assert shown == ["v3 v3 plain", "v2 v2 plain", "plain plain plain"]


def test_a_prebuilt_library_above_it_gets_the_best_too(store, project):
    script = "mkdir $out/lib; gcc -shared -fPIC -DLEVEL=own level.c -o $out/lib/libown.so"
    store.recipe("cpu-own", files=FILES, toml=asking(script), tools=["gcc"])
    main = {"main.c": "int puts(const char *); char *own(void); void run(void) { puts(own()); }"}
    script = """
        mkdir $out/bin $out/lib
        /usr/bin/gcc -shared -fPIC main.c -lown -o $out/lib/librun.so -Wl,-R'$ORIGIN'
        echo 'int run(void); int main(void) { run(); }' | gcc -xc - -L$out/lib -lrun -o $out/bin/run
    """
    store.recipe("cpu-prebuilt", script, files=main, tools=["gcc"], requires=["cpu-own"])
    path = store.realise("cpu-prebuilt", "--project", project)
    assert (path / "lib/libown.so").is_symlink()
    assert shown_without("", path / "bin/run") == "v3"


def test_only_targets_above_the_plain_build_are_built(store, project):
    def targets(text, name="cpu-lib", platform=""):
        write_files(project, {"store.toml": text})
        with store.context(project=str(project)) as context:
            return plan(context.catalogue, [name], platform)[0].derivation.cpu_targets

    assert targets(TARGETS) == ("x86-64-v2", "x86-64-v3")
    assert targets(f'{TARGETS}flags.c = ["-march=x86-64-v2"]') == ("x86-64-v3",)
    assert targets("") == targets(TARGETS, "cpu-app") == ()
    assert targets(TARGETS, platform="deb13_aarch64_gcc14") == ()
    # Without targets too, since $CPU_TARGET would name a lower level than the compiler's.
    for listed in (TARGETS, ""):
        with pytest.raises(InputError, match="-march=znver3, which cannot be ranked"):
            targets(f'{listed}flags.c = ["-march=znver3"]')
    case = '[[flags.case]]\nwhen.package = ["cpu-lib"]\nc = ["-march=x86-64-v3"]'
    assert targets(f'flags.c = ["-march=znver3"]\n{case}') == ()
    assert targets('flags.c = ["-march=armv8.2-a"]', platform="deb13_aarch64_gcc14") == ()


@pytest.mark.parametrize(
    ("text", "level"),
    [
        ("", "x86-64"),
        (f'{TARGETS}flags.c = ["-march=x86-64-v3"]', "x86-64-v3"),
    ],
    ids=["no flags", "a level"],
)
def test_the_plain_build_is_told_its_level(store, project, text, level):
    """A script that picks its kernels by the level would else pick the slowest, in silence."""
    store.recipe("cpu-told", toml=asking("echo $CPU_TARGET >$out/level"), tools=["gcc"])
    path = store.realise("cpu-told", "--project", write_files(project, {"store.toml": text}))
    assert (path / "level").read_text().strip() == level


def test_a_package_without_a_shared_library_is_refused(store, project):
    store.recipe("cpu-nothing", toml=asking("touch $out/data"))
    assert (
        "installs no shared library" in store("realise", "cpu-nothing", cwd=project, code=1).stderr
    )


@pytest.mark.large
@needs_qemu
@pytest.mark.parametrize("platform", ["el8_amd64_gcc13", "deb13_amd64_gcc14"])
def test_one_export_under_three_models_of_qemu(store, project, platform):
    program = moved_export(store, project, "--platform", platform) / "bin/show"
    shown = [output_of(QEMU, "-cpu", cpu, program) for cpu in ("Haswell", "Nehalem", "core2duo")]
    assert shown == ["v3 v3 plain", "v2 v2 plain", "plain plain plain"]


# The matrices are large enough for OpenBLAS's blocked kernels, and doubles hold the sums exactly.
MULTIPLY = r"""
    #include <cblas.h>
    #include <stdio.h>
    enum { N = 131 };
    static double a[N][N], b[N][N], product[N][N];

    int main(void) {
        for (int i = 0; i < N; i++)
            for (int j = 0; j < N; j++) a[i][j] = i + 2 * j, b[i][j] = 3 * i - j;
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, N, N, N,
                    1, *a, N, *b, N, 0, *product, N);
        puts(openblas_get_corename());
        for (int i = 0; i < N * N; i++) printf("%.0f\n", product[i / N][i % N]);
    }
"""


@pytest.mark.large
@needs_qemu
def test_one_export_picks_its_openblas_under_each_model_of_qemu(tmp_path):
    """The recipe is the manual's. It is built in your own store, so that it is compiled once."""
    manual = (REPOSITORY / "docs/backends.md").read_text()
    (recipe,) = re.findall(r"(?s)```toml\n(# recipes/openblas.toml\n.*?)```", manual)
    files = {
        "store.toml": f'packages = ["multiply"]\nrecipes = ["recipes"]\n{TARGETS}',
        "recipes/openblas.toml": recipe,
        "recipes/multiply/src/main.c": MULTIPLY,
        "recipes/multiply/recipe.toml": """
            name = "multiply"
            version = "1"
            requires = ["openblas"]
            build-requires = ["gcc"]
            source = [{ path = "src" }]
            build.script = "mkdir $out/bin; gcc main.c -lopenblas -o $out/bin/multiply"
        """,
    }
    tree, host = moved_export_of(write_files(tmp_path / "work", files), tmp_path)
    rows = range(131)
    product = [sum((i + 2 * k) * (3 * k - j) for k in rows) for i in rows for j in rows]
    for model, core, directory in (
        ("Haswell", "HASWELL", "lib/glibc-hwcaps/x86-64-v3"),
        ("Nehalem", "NEHALEM", "lib/glibc-hwcaps/x86-64-v2"),
        ("core2duo", "PRESCOTT", "lib"),
    ):
        done = host.run(QEMU, "-cpu", model, "-E", "LD_DEBUG=libs", tree / "bin/multiply")
        name, *numbers = done.stdout.split()
        assert name == core
        assert list(map(int, numbers)) == product
        (library,) = re.findall(r"calling init: (.*)/libopenblas\.so\.0", done.stderr)
        assert library.startswith(str(tree)) and library.endswith(f"/{directory}")
