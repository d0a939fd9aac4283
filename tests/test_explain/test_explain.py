"""Change one thing, and see that it is named, and nothing else."""

import re

import pytest
from msgspec.structs import replace

from derivations.catalogue import Catalogue
from derivations.derivation import Input, Package, closure
from derivations.plan.plan_builds import plan
from store import api
from store.base.disk import remove_tree
from store.cache.format.signing_keys import generate_key
from store.explain.derivation_changes import FieldChange, own_changes, platform_changes
from store.explain.dry_run import forecast
from store.explain.rebuild_causes import explain
from tests.support.driver import Driver


def named(explanation):
    return [(cause.name, change.field) for cause in explanation.causes for change in cause.changes]


def actions(rows):
    return {row.name: row.action for row in rows}


def test_a_patch_three_levels_down_is_named_and_nothing_else(stack):
    assert stack.call(explain, "app")[0].present
    stack.patch("mended again")
    (told,) = stack.store.json("explain", "app")
    (cause,) = told["causes"]
    assert told["nearest"] == stack.app.location
    assert cause["recipe"] == str(stack.store.recipes / "deep/recipe.toml")
    assert [change["field"] for change in cause["changes"]] == ["patches[fix.patch]"]
    assert cause["moved"] == ["app", "deep", "left", "middle", "right", "tool"]
    text = stack.store("explain", "app").stdout
    assert text.count(".patch") == 1
    assert "chain: deep -> tool -> app\n  also through: left, middle, right" in text
    assert stack.call(explain, "left")[0].causes[0].chain == ["deep", "middle", "left"]

    # A tool that was collected is still known to have changed only through the patch.
    (tool,) = stack.store.root.glob("*/*/tool")
    remove_tree(str(tool))
    assert named(stack.call(explain, "app")[0]) == [("deep", "patches[fix.patch]")]
    stack.store.recipe("tool", requires=["deep"], toml='environment.A = "1"')
    assert ("tool", "id (no manifest to compare)") in named(stack.call(explain, "app")[0])


def test_the_nearest_path_is_found_here_or_in_an_area(stack, tmp_path):
    fast = ["middle.fast=true"]
    faster = stack.realise(overrides=fast)
    (told,) = stack.call(explain, faster.location)
    assert told.causes[0].changes == [FieldChange("options.fast", "0", "1")]

    stack.store.recipe("app", "echo 2 >$out/app", requires=["left", "right"], tools=["tool"])
    assert stack.call(explain, "app")[0].nearest == stack.app.location
    (told,) = stack.call(explain, "app", against=faster.location)
    assert named(told) == [("middle", "options.fast"), ("app", "build.script")]
    other = Driver(tmp_path / "other", stack.store.cache, tmp_path)
    assert "no path of that name" in other("explain", "app").stdout
    text = other("explain", "app", "--set", *fast, "--reference", stack.store.root).stdout
    assert faster.location in text
    assert "    -echo 1 >$out/app\n    +echo 2 >$out/app" in text


def test_a_package_that_was_never_built_shows_the_changes_of_its_dependencies(stack):
    stack.store.recipe("between", requires=["left", "right"])
    stack.store.recipe("fresh", requires=["between"])
    assert not stack.call(explain, "fresh")[0].causes
    stack.patch("mended again")
    (told,) = stack.call(explain, "fresh")
    assert named(told) == [("deep", "patches[fix.patch]")] and not told.nearest
    text = stack.store("explain", "fresh").stdout
    assert "chain: deep -> middle -> left -> between -> fresh\n  also through: right" in text
    assert stack.call(forecast, "fresh")[-1].why == "no path of that name exists yet"


def test_a_dry_run_says_what_happens_to_each_path_and_why(stack, tmp_path):
    generate_key(key := str(tmp_path / "key"))
    stack.call(api.push, "left", to=f"file://{tmp_path}/cache", key=key)
    for folder in stack.store.root.glob("*/*/left"):
        remove_tree(str(folder))
    stack.store.recipe("right", requires=["middle"], toml="check.outputs = []\ngroup = 'cms'")
    caches = {"pull_from": (f"file://{tmp_path}/cache",), "trusted_keys": (f"{key}.pub",)}
    rows = stack.call(forecast, "app", settings=caches)
    kept = dict.fromkeys(("deep", "gcc-runtime", "middle", "shell", "tool"), "keep")
    assert actions(rows) == kept | {"left": "pull", "right": "reuse", "app": "build"}
    assert rows[-1].why == "changed in right: group"
    assert not list(stack.store.root.glob("*/*/left"))
    lines = stack.store("realise", "right", "make", "--dry-run").stdout
    assert "(changed: group: external -> cms; its build sees" in lines
    assert lines.splitlines()[-1].startswith("import")


def test_each_kind_of_field_is_told_in_the_words_of_a_recipe():
    old = replace(
        plan(Catalogue(), ["make"])[0].derivation,
        sources=(Input("archive", "a"), Input("file", "b", "data")),
        patches=(Input("file", "1", "one"), Input("file", "2", "two")),
        packages=(Package("conda", "z", "1", "aa"), Package("conda", "y", "1", "bb")),
    )

    def changed(**fields):
        return [(c.field, c.old, c.new) for c in own_changes(old, replace(old, **fields))]

    assert changed() == []
    assert changed(version="5") == [("version", "4.4.1", "5")]
    assert changed(build_environment={"CC": ""}) == [("build.environment.CC", None, "")]
    assert changed(patches=old.patches[::-1]) == [("patches order", "one two", "two one")]
    assert changed(patches=old.patches[:1]) == [("patches[two]", "2", None)]
    assert changed(sources=old.sources[:1]) == [("source[data]", "file data b", None)]
    assert changed(sources=old.sources[::-1])[0][0] == "source order"
    assert changed(sources=(Input("archive", "c"), old.sources[1])) == [
        ("source[1]", "archive a", "archive c")
    ]
    assert changed(
        packages=(Package("conda", "z", "2", "cc"), Package("conda", "y", "1", "d"))
    ) == [
        ("import[y]", "1 sha256:bb", "1 sha256:d"),
        ("import[z]", "1", "2"),
    ]
    newer = replace(old, platform=replace(old.platform, glibc="2.34"))
    assert platform_changes(old, newer) == [FieldChange("glibc", "2.28", "2.34")]


@pytest.mark.parametrize("option", ["targets=sm_80,sm_90", "flags=-O2"])
def test_a_cuda_option_moves_no_rocm_id(empty_store, option):
    """The CUDA variant is a stand-in, so that it can share a plan with the real ROCm torch."""
    toml = 'backend.name = "cuda"\noptions = { targets = ["sm_90"], flags = "-O3" }'
    empty_store.recipe("kernels-cuda", "true", toml=toml, requires=["torch-deps"], tools=["gcc"])
    empty_store.recipe("everything", requires=["kernels-cuda", "py3-torch-rocm"])
    catalogue = Catalogue([str(empty_store.recipes)])
    before, after = (
        {step.name: step.id for step in closure(plan(catalogue, ["everything"], "", overrides))}
        for overrides in ([], [f"kernels-cuda.{option}"])
    )
    assert {"py3-torch-rocm", "rocblas", "hipcc"} < before.keys()
    assert {name for name in before if before[name] != after[name]} == {
        "kernels-cuda",
        "everything",
    }


def test_a_source_directory_is_called_a_directory(empty_store):
    empty_store.recipe("local", "true", files={"a": ""})
    assert re.search(r"(?m)^source +directory ", empty_store("show", "local").stdout)
    with empty_store.context() as context:
        (step,) = plan(context.catalogue, ["local"])
    (change,) = own_changes(replace(step.derivation, sources=()), step.derivation, [])
    assert change.new.startswith("directory ")
