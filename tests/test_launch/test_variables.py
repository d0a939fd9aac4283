"""What a recipe sets is a default, unless the recipe fixes it."""

import pytest

from tests.support.driver import output_of
from tests.support.trees import tree_of

TELL = """#!/usr/bin/env python3
import os, sys
print(os.environ["THREADS"], open(os.environ["KIT"]).read().strip(), flush=True)
if sys.argv[1:]:
    os.execv(sys.argv[1], sys.argv[1:])
"""
HOST = {"PATH": "/usr/bin:/bin"}


@pytest.fixture(scope="module")
def kits(module_store):
    for name, threads in (("kit-one", 1), ("kit-two", 2)):
        toml = f"""
            environment = {{ THREADS = "{threads}", KIT = "$prefix/share/kit" }}
            run.fixed = ["KIT"]
            check.script = 'test "$(THREADS=32 tell)" = "32 {name}"'
        """
        script = f"install -Dt $out/bin tell; mkdir $out/share; echo {name} >$out/share/kit"
        module_store.recipe(name, script, files={"tell": TELL}, requires=["python3"], toml=toml)
    return module_store


@pytest.fixture(scope="module")
def export(kits, tmp_path_factory):
    return tree_of("export", kits, "kit-one", tmp_path_factory.mktemp("tree"))


@pytest.fixture(params=["path", "view", "export"])
def top(request, kits, export):
    return export if request.param == "export" else tree_of(request.param, kits, "kit-one", None)


def test_the_user_replaces_a_default_but_not_a_fixed_variable(top):
    assert output_of(top / "bin/tell", env={}) == "1 kit-one"
    assert output_of(top / "bin/tell", env={"THREADS": "32", "KIT": "/gone"}) == "32 kit-one"


def test_another_stacks_launcher_tells_a_default_from_the_users_value(kits, top):
    both = (top / "bin/tell", kits.realise("kit-two") / "bin/tell")
    assert output_of(*both, env={}) == "1 kit-one\n2 kit-two"
    assert output_of(*both, env={"THREADS": "32"}) == "32 kit-one\n32 kit-two"


@pytest.mark.parametrize(
    ("shell", "load", "change"),
    [
        ("sh", ". ./init.sh", "export THREADS=32"),
        ("tcsh", "source init.csh", "setenv THREADS 32"),
    ],
)
def test_the_user_sets_a_variable_before_or_after_an_init_script(export, shell, load, change):
    def told(*lines):
        return output_of(shell, "-fc", "\n".join([*lines, "tell"]), cwd=export, env=HOST)

    assert told(load, load) == "1 kit-one"
    assert told(load, change) == told(change, load) == told(load, change, load) == "32 kit-one"


def test_store_run_keeps_the_users_value(kits, monkeypatch):
    monkeypatch.setenv("THREADS", "32")
    monkeypatch.setenv("KIT", "/gone")
    said = kits("run", "kit-one", "--", "sh", "-c", 'echo "$THREADS" $(cat "$KIT")').stdout
    assert said == "32 kit-one\n"


def test_a_fixed_variable_that_the_recipe_does_not_set_is_refused(store):
    store.recipe("misspelt", "true", toml='environment.KIT = "x"\nrun.fixed = ["KIT_"]')
    assert "KIT_ is fixed, but" in store("realise", "misspelt", code=2).stderr
