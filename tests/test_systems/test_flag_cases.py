"""Flags for one package and for one processor."""

from derivations.derivation import closure
from derivations.plan.plan_builds import plan
from tests.support.driver import output_of, write_files

V2 = '[flags]\nc = ["-O3", "-march=x86-64-v2"]\n'


def steps_of(store, tmp_path, text, name, platform=""):
    write_files(tmp_path / "work", {"store.toml": text})
    with store.context(project=str(tmp_path / "work")) as context:
        return {step.name: step for step in closure(plan(context.catalogue, [name], platform))}


def test_flags_fit_their_package_and_their_processor(store, tmp_path):
    for name in ("one", "skipped"):
        store.recipe(name, "true", tools=["gcc"])
    store.recipe("top", "true", tools=["gcc"], requires=["one", "skipped"])
    text = f"""{V2}
        skip = ["skipped"]
        case = [
            {{ when.package = ["one", "skipped"], c = ["-O1"] }},
            {{ when.processor = "aarch64", c = ["-march=armv8.2-a"] }},
            {{ when = {{ package = "one", processor = "x86_64" }}, c = ["-mtune=haswell"] }},
        ]"""

    def flags(platform):
        steps = steps_of(store, tmp_path, text, "top", platform)
        return [" ".join(steps[name].derivation.flags["c"]) for name in ("top", "one", "skipped")]

    v2, arm = "-O3 -march=x86-64-v2", "-O3 -march=armv8.2-a"
    assert flags("el8_amd64_gcc13") == [v2, f"{v2} -O1 -mtune=haswell", "-O1"]
    assert flags("deb13_aarch64_gcc14") == [arm, f"{arm} -O1", "-O1"]


def test_a_builds_own_march_stays_unless_it_gives_less_than_the_projects(store, tmp_path):
    script = """
        echo -march=haswell >words
        for own in '' -march={x86-64,nocona,native,x86-64-v3,haswell} @words; do
            gcc $own -dM -E - </dev/null | grep -cE ' __(SSE4_2|AVX2)__ '
        done >$out/counts
    """
    store.recipe("own-march", script, tools=["gcc"])
    path = store.realise("own-march", "--project", write_files(tmp_path / "p", {"store.toml": V2}))
    assert (path / "counts").read_text().split() == list("1111222")


def test_lto_for_one_package_moves_only_its_id_and_those_of_its_dependants(store, tmp_path):
    store.recipe("lto-below", "true", tools=["gcc"])
    files = {
        "inner.c": '__attribute__((visibility("hidden"))) int inner(void) { return 42; }',
        "outer.c": "int inner(void); int outer(void) { return inner(); }",
    }
    script = """
        mkdir $out/lib
        gcc -O2 -fPIC -c inner.c outer.c
        gcc -O2 -shared inner.o outer.o -o $out/lib/libouter.so
        ar rc $out/lib/libstatic.a inner.o outer.o
        # Only LTO can inline across files.
        ! nm $out/lib/libouter.so | grep -w inner || exit 1
        cp inner.o first.o; CCACHE_DISABLE=1 gcc -O2 -fPIC -c inner.c; cmp inner.o first.o
    """
    store.recipe("lto-lib", script, files=files, tools=["gcc"], requires=["lto-below"])
    main = {"main.c": "int outer(void); int main(void) { return outer() != 42; }"}
    script = "mkdir $out/bin; gcc -fno-lto main.c -lstatic -o $out/bin/app"
    store.recipe("lto-app", script, files=main, tools=["gcc"], requires=["lto-lib"])
    before = steps_of(store, tmp_path, "", "lto-app")
    case = '[[flags.case]]\nwhen.package = "lto-lib"\nlto = true'
    after = steps_of(store, tmp_path, case, "lto-app")
    assert {name for name in after if after[name].id != before[name].id} == {"lto-lib", "lto-app"}
    output_of(store.realise("lto-app", "--project", tmp_path / "work") / "bin/app")
