import pytest

from derivations.errors import InputError
from store.base.disk import remove_tree
from store.explain.diff import FileChange, diff
from tests.support.exports import export_to


def states(result):
    return {package.name: package.state for package in result.packages}


def test_paths_closures_and_trees_are_compared(stack, tmp_path):
    store = stack.store
    before = export_to(store, tmp_path / "before", "app")
    stack.patch("mended again")
    store.recipe("app", "mkdir $out/d; echo 22 >$out/d/new", requires=["left", "tool"])
    after, app = export_to(store, tmp_path / "after", "app"), stack.realise()

    (package,) = stack.call(diff, stack.app.location, "app").packages
    assert package.files == [FileChange("app", "removed", 2, 0), FileChange("d/new", "added", 0, 3)]
    assert "requires[right]" in [change.field for change in package.changes]
    expected = {"app": "changed", "deep": "changed", "left": "moved", "middle": "moved"}
    expected |= {"right": "removed", "tool": "added"}
    assert states(stack.call(diff, stack.app.location, app.location, closure=True)) == expected
    trees = stack.call(diff, before, after)
    assert states(trees) == expected
    assert (trees.old.size, trees.new.size) == (9, 16)
    assert states(stack.call(diff, after, "app", closure=True)) == {}
    store("publish", "app", "--to", tmp_path / "area")
    assert states(stack.call(diff, before, tmp_path / "area")) == expected
    text = store("diff", before, after).stdout
    assert "  changed deep (+6 B)" in text
    assert text.endswith("packages 5 -> 5, files 2 -> 2, size 9 B -> 16 B (+7 B)\n")
    with pytest.raises(InputError, match="holds no store paths"):
        stack.call(diff, before, store.recipes)


@pytest.mark.parametrize("view", [["--view", "main"], []], ids=["view", "no view"])
def test_a_test_area_differs_from_its_baseline_only_by_the_change(store, tmp_path, view):
    week, pr = tmp_path / "week0", tmp_path / "pr"
    needs = {"requires": ["diff-lib"], "tools": ["diff-tool"]}
    store.recipe("diff-lib", "echo lib >$out/library")
    store.recipe("diff-tool", "echo tool >$out/tool")
    for text in ["earlier", "baseline"] if view else ["baseline"]:
        store.recipe("diff-app", f"echo {text} >$out/app", **needs)
        store("publish", "diff-app", "--build-requires", "--to", week, *view)
    store.recipe("diff-app", "echo change >$out/app", **needs)
    store("publish", "diff-app", "--reference", week, "--to", pr, *view)
    result = store.json("diff", week, pr)
    assert [(p["name"], p["state"]) for p in result["packages"]] == [("diff-app", "changed")]
    assert result["old"]["packages"] == result["new"]["packages"] == 2
    remove_tree(str(next(week.glob("el8*/*/diff-lib"))))
    assert "diff-lib" in store("diff", week, pr, code=1).stderr
