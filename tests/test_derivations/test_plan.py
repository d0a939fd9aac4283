"""Versions, options, templates, platforms, and what planning refuses."""

import pytest

from derivations.catalogue import Catalogue
from derivations.derivation import closure
from derivations.plan.plan_builds import plan

EL8, DEB13 = "el8_amd64_gcc13", "deb13_amd64_gcc14"


def test_versions_share_the_top_level_and_add_their_own(recipes):
    recipes.add("old")
    recipes.add(
        "pkg",
        """
        build.script = "shared"
        [versions."0.9"]
        requires = ["old"]
        [versions."2.0"]
        build.script = "new"
        """,
    )
    assert recipes.step("pkg").derivation.version == "1.0"
    assert [step.name for step in recipes.step("pkg@0.9").needs("run")] == ["old"]
    assert recipes.step("pkg@0.9").derivation.script == "shared"
    assert recipes.step("pkg", overrides=["pkg.version=2.0"]).derivation.script == "new"
    assert "1.0, 0.9, 2.0" in recipes.error("pkg@3").hint


def test_a_template_gives_files_from_its_own_folder_and_its_lists_grow(recipes):
    template = 'requires = ["a"]\nbuild.file = "t.sh"\noptions = { x = ["1"], y = 1 }'
    recipes.files({"templates/t.toml": template, "templates/t.sh": "from template"})
    recipes.add("a")
    recipes.add("b")
    recipes.add("pkg", 'template = "t"\nrequires = ["b"]\noptions.x = ["2"]')
    step = recipes.step("pkg")
    assert step.derivation.script == "from template"
    assert [dependency.name for dependency in step.needs("run")] == ["a", "b"]
    assert step.derivation.options == {"x": "2", "y": "1"}


def test_options_take_the_type_of_their_default_and_choose_sources(recipes):
    recipes.files({"a": "", "b": ""})
    recipes.add(
        "pkg",
        """
        options = { fast = false, gpus = ["a"] }
        source = [{ path = "a", when.gpus = "a" }, { path = "b", when.gpus = "b" }]
        build.script = "true"
        """,
    )
    step = recipes.step("pkg", overrides=["pkg.fast=yes", "pkg.gpus=b,c"])
    assert step.derivation.options == {"fast": "1", "gpus": "b c"}
    assert [source.name for source in step.derivation.sources] == ["b"]
    assert recipes.step("pkg", overrides=["pkg.fast=false"]).id == recipes.step("pkg").id
    assert recipes.error("pkg", overrides=["pkg.fast=maybe"]).reason == "bad-option"
    assert "fast" in recipes.error("pkg", overrides=["pkg.fats=1"]).hint
    assert recipes.error("pkg", overrides=["gcc.fast=1"]).reason == "unused-option"


def test_an_option_moves_only_the_ids_that_depend_on_it(recipes):
    recipes.add("on-cuda", 'options.arch = "80"')
    recipes.add("on-rocm")
    recipes.add("both", 'requires = ["on-cuda", "on-rocm"]')
    before = {step.path for step in closure([recipes.step("both")])}
    after = closure([recipes.step("both", overrides=["on-cuda.arch=90"])])
    assert [step.name for step in after if step.path in before] == ["on-rocm"]


def test_dependencies_call_for_the_platform(recipes):
    recipes.add("plain", 'build-requires = ["gcc"]')
    recipes.add("gpu", 'requires = ["py3-torch-rocm"]\nbuild-requires = ["gcc"]')
    assert recipes.step("plain").path.startswith(EL8)
    assert recipes.step("plain", DEB13).needs("build")[0].derivation.version == "14.2.0"
    assert recipes.step("gpu").path.startswith(DEB13)


def test_a_mix_of_platforms_names_both_sides(recipes):
    recipes.add("mix", 'requires = ["py3-torch", "py3-torch-rocm"]')
    message = recipes.error("mix").message
    assert f"py3-torch 2.13.0 calls for {EL8}" in message
    assert f"py3-torch-rocm 2.6.0 calls for {DEB13}" in message
    assert recipes.error("rocblas", EL8).reason == "platform-mix"


def test_rocm_parts_of_two_versions_are_refused_naming_both(recipes):
    recipes.add("rocextra", 'family = "rocm"', version="7.1.0")
    recipes.add("between", 'requires = ["rocextra"]')
    recipes.add("app", 'requires = ["between", "rocm-core"]')
    error = recipes.error("app")
    assert error.reason == "version-mix"
    assert "rocextra 7.1.0" in error.message
    assert "rocm-core 7.2.4" in error.message


def test_a_recipe_may_say_which_version_of_its_family_it_goes_with(recipes):
    recipes.add("part", 'family = "kit"', version="7")
    recipes.add("old", 'family = "kit"\nfamily-version = "7"\nrequires = ["part"]', version="6")
    assert recipes.step("old").derivation.version == "6"
    recipes.add("part", 'family = "kit"', version="8")
    assert "family-version" in recipes.error("old").hint
    recipes.add("old", 'family-version = "8"')
    assert "family-version but no family" in recipes.error("old").message


def test_two_versions_of_a_name_may_not_meet_in_one_build(recipes):
    recipes.add("lib", '[versions."2.0"]')
    recipes.add("tool", 'build-requires = ["lib@2.0"]')
    recipes.add("apart", 'requires = ["lib", "tool"]')
    recipes.add("together", 'requires = ["lib@1.0"]\nbuild-requires = ["lib@2.0"]')
    assert len(closure([recipes.step("apart")])) == 4
    assert recipes.error("together").reason == "version-mix"


def test_a_named_version_serves_those_who_name_none(recipes):
    recipes.add("lib", '[versions."1"]', version="2")
    recipes.add("mid", 'requires = ["lib"]')
    recipes.add("app", 'requires = ["mid", "lib@1"]')

    def versions(*names):
        roots = plan(Catalogue([str(recipes.folder)]), names)
        return [[s.recipe.version for s in closure([root]) if s.name == "lib"] for root in roots]

    assert versions("app", "mid") == [["1"], ["2"]]
    assert versions("mid", "lib@1") == [["1"], ["1"]]
    assert versions("lib", "lib@1") == [["2"], ["1"]]
    assert recipes.error("app", overrides=["lib.version=2"]).reason == "version-mix"


def test_a_deep_chain_of_diamonds_is_planned(recipes):
    recipes.add("n0")
    recipes.add("n1")
    for n in range(2, 1500):
        recipes.add(f"n{n}", f'requires = ["n{n - 1}", "n{n - 2}"]')
    assert len(closure([recipes.step("n1499")])) == 1500


@pytest.mark.parametrize(
    ("text", "reason", "words"),
    [
        ("requires = [", "syntax", ["pkg.toml"]),
        ("\nx y", "syntax", ["pkg.toml:4"]),
        ('requirse = ["a"]', "unknown-key", ["pkg.toml:3", "did you mean requires"]),
        ('[build]\nscirpt = ""', "unknown-key", ["pkg.toml:4", "did you mean script"]),
        ('[[source]]\npth = ""', "unknown-key", ["pkg.toml:4", "did you mean path"]),
        ('requires = "gcc"', "bad-value", ["pkg.toml:3", 'requires = ["..."]']),
        ('[source]\npath = "x"', "bad-value", ["[[source]]"]),
        ('requires = ["gc"]', "unknown-recipe", ["pkg.toml:3", "gcc"]),
        ('requires = ["pkg"]', "cycle", ["pkg -> pkg"]),
        ('group = "../up"', "bad-value", ["pkg.toml:3"]),
        ('links = { "../up" = "a" }', "bad-value", ["links"]),
        ('template = "conad"', "unknown-template", ["pkg.toml:3", "conda"]),
        ('platform = "el8_amd64"', "unknown-platform", [EL8]),
        ('source = [{ path = "gone" }]', "missing-source", ["pkg.toml:3", "gone"]),
        ('source = [{ url = "http://example.org/a" }]', "bad-source", ["sha256"]),
        ('source = [{ into = "a" }]', "bad-source", ["needs one of path, url"]),
        ('source = [{ path = "a", git = "b" }]', "bad-source", ["has both path and git"]),
        ('source = [{ path = "a", index = "b" }]', "bad-source", ["index, which needs pypi"]),
        ('source = [{ git = "a", commit = "main" }]', "bad-value", ["commit"]),
        ('source = [{ path = "pkg.toml" }]', "no-script", ["[build]"]),
        ('import = { registry = "pypi", packages = ["a"] }', "no-lock", ["store lock pkg@1.0"]),
        ("build_requires = []\nbuild-requires = []", "duplicate-key", ["pkg.toml:3"]),
        ('[versions]\n"2" = 3', "bad-value", ["versions"]),
    ],
)
def test_a_bad_recipe_names_the_place_and_the_cure(recipes, text, reason, words):
    recipes.add("pkg", text)
    error = recipes.error("pkg")
    assert error.reason == reason
    for word in words:
        assert word in f"{error.message}\n{error.hint}"


def test_a_version_without_quotes_is_not_guessed_at(recipes):
    recipes.add("pkg", "version = 1.10", version="")
    error = recipes.error("pkg")
    assert "pkg.toml:2" in error.message
    assert "quotes" in error.hint
