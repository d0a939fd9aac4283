"""`[run] requires`: there when a package is used, and in no build."""

from tests.support.driver import opened, output_of
from tests.support.exports import export_to

TOOL = "mkdir $out/bin; printf '#!/bin/sh\\necho %s' {} >$out/bin/helper; chmod +x $out/bin/helper"
SEEN = 'echo "$(command -v helper)${HELPER_ROOT-}" >$out/seen-by-{}'
NEEDS = 'run.requires = ["helper"]\ncheck.script = "helper"'


def test_it_is_in_the_closure_and_the_check_but_in_no_build(store, tmp_path):
    store.recipe("helper", TOOL.format("one"))
    store.recipe("user", SEEN.replace("{}", "user"), toml=NEEDS)
    store.recipe("above", SEEN.replace("{}", "above"), requires=["user"])
    store.recipe("both", SEEN.replace("{}", "both"), requires=["helper"], toml=NEEDS)
    for name in ("user", "above"):
        assert (store.realise(name) / f"seen-by-{name}").read_text() == "\n"
    assert (store.realise("both") / "seen-by-both").read_text().startswith("/usr/bin/helper/")
    assert store("run", "above", "--", "helper").stdout == "one\n"
    assert output_of(export_to(store, tmp_path / "tree", "above") / "bin/helper") == "one"
    store("verify", "above")


def test_adding_or_changing_it_builds_nothing_again(store):
    script = "mkdir $out/bin; echo 'int main() {}' | gcc -xc - -o $out/bin/linked"
    store.recipe("user", script, tools=["gcc"])
    first = opened(store.realise("user"))
    for word in ("one", "two"):
        store.recipe("helper", TOOL.format(word))
        store.recipe("user", script, tools=["gcc"], toml=NEEDS)
        assert opened(store.realise("user")).manifest.provenance.reused == first.path
        assert store("run", "user", "--", "helper").stdout == f"{word}\n"
