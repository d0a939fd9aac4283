"""Real make and ninja, whose jobs sleep and note when they did."""

import itertools

import pytest

JOB = """\
#!/bin/sh
echo "$(date +%s%N) 1" >>$out/times
sleep 0.4
echo "$(date +%s%N) -1" >>$out/times
"""


def sleeper(store, name, script, count, tools=None, **more):
    names = [f"t{number}" for number in range(count)]
    files = {
        "job": JOB,
        "Makefile": f"all: {' '.join(names)}\nt%:\n\t./job\n".encode(),
        "build.ninja": "rule job\n  command = ./job\n"
        + "".join(f"build {n}: job\n" for n in names),
    }
    store.recipe(name, script, files=files, tools=tools or [script.split()[0]], **more)


def most_at_once(*paths):
    lines = [line for path in paths for line in (path / "times").read_text().splitlines()]
    changes = sorted(tuple(map(int, line.split())) for line in lines)
    return max(itertools.accumulate(change for _, change in changes))


def realise(store, names, *flags):
    return [store.root / line for line in store("realise", *names, *flags).stdout.splitlines()]


@pytest.mark.parametrize(
    ("budget", "scripts"),
    [
        (5, ["make", "ninja"]),
        (2, ["make", "make"]),
        (4, ["make -j$JOBS", "ninja -j $JOBS", "make"]),
        (3, ["make -j 64", "ninja -j9"]),
    ],
)
def test_builds_side_by_side_reach_the_budget_and_never_pass_it(store, budget, scripts):
    names = [f"side{budget}-{number}" for number in range(len(scripts))]
    for name, script in zip(names, scripts, strict=True):
        sleeper(store, name, script, 12 if budget > 2 else 6)
    assert most_at_once(*realise(store, names, "-j", budget)) == budget


@pytest.mark.parametrize("tool", ["make", "ninja"])
def test_a_build_takes_over_the_jobs_of_one_that_ends(store, tool):
    sleeper(store, f"long-{tool}", tool, 24)
    sleeper(store, f"short-{tool}", "make -j$JOBS", 2)
    long, short = realise(store, [f"long-{tool}", f"short-{tool}"], "-j4")
    assert most_at_once(long) == most_at_once(long, short) == 4


def test_a_build_that_leaves_tokens_lying_does_not_keep_them_from_another(store):
    store.recipe("idle", "make", files={"Makefile": b"all:\n\tsleep 5\n"}, tools=["make"])
    sleeper(store, "eager", "make", 18)
    assert most_at_once(realise(store, ["idle", "eager"], "-j4")[1]) >= 3


def test_a_build_alone_has_the_whole_budget_however_it_counts_processors(store):
    script = "echo $JOBS $(nproc) $(python3 -Sc 'import os; print(os.cpu_count())') >$out/counts"
    store.recipe("alone", script, tools=["python3"])
    assert (store.realise("alone", "-j7") / "counts").read_text() == "7 7 7\n"


def test_a_count_that_the_recipe_writes_out_is_kept(store):
    sleeper(store, "modest", "make -j2", 6)
    assert most_at_once(store.realise("modest", "-j4")) == 2


def test_an_old_make_is_kept_from_the_jobserver_and_within_the_budget(store):
    # A stand-in for make 4.3, which stops at the sight of a named pipe.
    old = """
        #!/bin/sh
        case $MAKEFLAGS in *fifo:*) echo "invalid --jobserver-auth string"; exit 2 ;; esac
        exec /usr/libexec/make "$@"
    """.lstrip("\n")
    script = "install -Dt $out/bin make; install -Dt $out/libexec /usr/bin/make"
    store.recipe("old-make", script, files={"make": old}, tools=["make"])
    for name in ("old1", "old2"):
        sleeper(store, name, "make", 4, tools=["old-make"])
    assert most_at_once(*realise(store, ["old1", "old2"], "-j2")) == 2


def test_a_recipe_can_stay_off_the_jobserver(store):
    for name, script in (("off1", "make"), ("off2", "ninja")):
        sleeper(store, name, f'{script}\necho "$MAKEFLAGS" >$out/flags', 4)
        with open(store.recipes / name / "recipe.toml", "a") as recipe:
            recipe.write("\njobserver = false")
    paths = realise(store, ["off1", "off2"], "-j4")
    assert [(path / "flags").read_text() for path in paths] == ["-j2\n", "-j2\n"]
    assert [most_at_once(path) for path in paths] == [2, 2]


def test_the_token_of_a_killed_job_comes_back(store):
    script = """make -f thief || true
        sleep 1
        make"""
    sleeper(store, "robbed", script, 9)
    (store.recipes / "robbed/src/thief").write_text(
        "all: a b\na:\n\tsleep 0.5; kill -9 $$PPID\nb:\n\tsleep 0.7\n"
    )
    assert "a job died holding 1 token" in store("realise", "robbed", "-j3").stderr
    assert most_at_once(store.path("robbed")) == 3


def test_the_longest_chain_goes_first_by_recorded_times(store):
    def order(edit):
        store.recipe("hare", f"echo {edit} >$out/x")
        store.recipe("snail", f"sleep 3; echo {edit} >$out/x")
        lines = store("realise", "hare", "snail", "-j1").stderr.splitlines()
        return [line.partition(":")[0] for line in lines if ": building" in line]

    assert order(1) == ["hare", "snail"]
    assert order(2) == ["snail", "hare"]
