"""What a system or a case makes of a recipe. Nothing is built."""

import subprocess

import pytest

from derivations.catalogue import Catalogue
from derivations.errors import InputError
from derivations.plan.plan_builds import plan
from tests.support.driver import write_files

DEB13 = "deb13_amd64_gcc14"


@pytest.fixture
def planned(tmp_path):
    def step(toml, *overrides, platform="", **files):
        own = {"app.toml": f'name = "app"\nversion = "1"\n{toml}'.encode(), "fix.patch": ""}
        own["lib.toml"] = 'name = "lib"\nversion = "2.5"\n[versions."1.0"]'
        write_files(tmp_path, own | {f"systems/{name}.toml": text for name, text in files.items()})
        return plan(Catalogue([str(tmp_path)]), ["app"], platform, overrides)[0]

    return step


def names(steps):
    return {step.name for step in steps}


@pytest.mark.parametrize("platform", ["el8_amd64_gcc13", DEB13])
@pytest.mark.parametrize(
    ("system", "tool"),
    [("cmake", "cmake"), ("autotools", "make"), ("meson", "meson"), ("python", "gcc")],
)
def test_a_system_brings_its_tools(planned, system, tool, platform):
    step = planned(f'build.system = "{system}"', platform=platform)
    assert tool in names(step.needs("build")) - names(step.needs("run"))


def test_a_users_system_gets_args_as_text_with_only_our_variables_expanded(planned):
    args = [
        "a b",
        "it's",
        "$(exit 1)`false`",
        "$ORIGIN/*",
        "-p=$out/x",
        "${version}a",
        "$outer",
        "",
    ]
    toml = f"build = {{ system = 'own', args = {args!r} }}"
    script = planned(toml, own="""script = 'printf "%s\\n" "${args[@]}"'""").derivation.script
    done = subprocess.run(
        ["bash", "-euc", f"cd() {{ :; }}\n{script}"],
        env={"out": "/o t", "version": "1"},
        capture_output=True,
        text=True,
    )
    assert done.stdout.splitlines() == [*args[:4], "-p=/o t/x", "1a", "$outer", ""]


def test_a_systems_script_is_in_the_id(planned):
    toml = 'build.system = "own"'
    ids = [
        planned(toml, own=f'script = "{s}"\ndescription = "{d}"').id for s, d in ("ax", "ay", "bx")
    ]
    assert ids[0] == ids[1] != ids[2]


CASES = """
options.fast = false
build.system = "cmake"
[[case]]
when.fast = true
requires = ["lib"]
patches = ["fix.patch"]
build.args = ["-DFAST=ON"]
[[case]]
when.platform = "deb13_*"
build_requires = ["flex"]
source = [{ path = "fix.patch" }]
"""


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("platform", ["", DEB13])
def test_a_case_adds_only_where_it_holds(planned, fast, platform):
    step = planned(CASES, f"app.fast={fast}", platform=platform)
    assert ("lib" in names(step.needs("run"))) == bool(step.patches) == fast
    assert ("-DFAST=ON" in step.derivation.script) == fast
    assert ("flex" in names(step.needs("build"))) == bool(step.sources) == bool(platform)


def test_a_script_reads_the_version_of_a_dependency(planned):
    toml = 'requires = ["lib"]\nbuild = { system = "cmake", args = ["-DV=$LIB_VERSION"] }'
    assert planned(toml).derivation.build_environment == {"LIB_VERSION": "2.5"}
    assert planned(toml, "lib.version=1.0").derivation.build_environment == {"LIB_VERSION": "1.0"}


@pytest.mark.parametrize(
    ("toml", "said"),
    [
        ('build.system = "cmak"', "app.toml:3: there is no system named cmak"),
        ('build = { system = "cmake", script = "make" }', "both a system and a script"),
        ('build = { script = "make", args = ["x"] }', "args but no system"),
        ('build = { system = "cmake", test-args = ["x"] }', "runs no tests"),
        ('build = { system = "own", test = true }', "cannot run tests"),
        ('build = { system = "cmake", directory = "../x" }', "directory"),
        ('[[case]]\nwhen.platform = "deb13"', "app.toml:4: there is no platform named deb13"),
        ("[[case]]\nwhen.fats = true", "no option fats"),
        ('[[case]]\nrequires = ["lib"]', "lacks when"),
    ],
)
def test_a_mistake_is_named(planned, toml, said):
    with pytest.raises(InputError) as caught:
        planned(toml, own='script = "true"')
    assert said in caught.value.message
