"""The rule for mixes gives the same answer for recipes and for store paths."""

import pytest

from derivations.plan.version_conflict_checks import mixes, path_member

ID, OTHER_ID = "1" * 32, "2" * 32


@pytest.mark.parametrize(
    ("other", "reason", "words"),
    [
        (f"el8/external/a-b/2-{ID}", "version-mix", f"a-b 1-{ID} with a-b 2-{ID}"),
        (f"el8/external/a-b/1-{OTHER_ID}", "version-mix", f"with a-b 1-{OTHER_ID}"),
        (f"el9/external/c/1-{ID}", "version-mix", f"for el8 with c 1-{ID} for el9"),
        (f"el8/external/a_b/1-{ID}", "variable-clash", "$A_B_ROOT"),
    ],
)
def test_store_paths_that_cannot_share_a_prefix(other, reason, words):
    own, harmless = f"el8/external/a-b/1-{ID}", f"el8/external/d/1-{ID}"
    assert not list(mixes(map(path_member, [own, harmless, own])))
    (mix,) = mixes(map(path_member, [own, harmless, other]))
    error = mix.error("it")
    assert error.reason == reason and words in error.message


def test_a_clash_is_found_through_a_tool_but_not_behind_it(recipes):
    recipes.add("a-b")
    recipes.add("a_b")
    recipes.add("tool", 'build-requires = ["a_b"]')
    recipes.add("app", 'requires = ["a-b"]\nbuild-requires = ["tool"]')
    assert recipes.step("app").name == "app"
    recipes.add("tool", 'requires = ["a_b"]')
    assert recipes.error("app").reason == "variable-clash"
