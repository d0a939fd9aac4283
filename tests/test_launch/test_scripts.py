"""A sealed script behaves as it did before. The interpreter is conda's Perl."""

import pytest

from tests.support.driver import output_of
from tests.support.trees import tree_of

TELL = """
sub tell_all { print join "|", $0 =~ s,.*/,,r, __LINE__, $^W, $ENV{WORD} // "-", @ARGV, $^X }
tell_all() unless caller;
1;
"""
# Each with what the script then sees of $^W and WORD.
LINES = {
    "#!/usr/bin/perl": "0|-",
    "#! /usr/bin/perl\t-w ": "1|-",
    "#!/usr/bin/perl -w -T": "1|-",
    "#!/usr/bin/env perl": "0|-",
    "#!/usr/bin/env -Sperl -w": "1|-",
    "#!/usr/bin/env --split-string=perl -w": "1|-",
    "#!/usr/bin/env -S WORD='a b' perl -w": "1|a b",
    "#!/usr/bin/env -S -u GIVEN WORD=${GIVEN} perl": "0|given",
    "#!/usr/bin/env -iS perl -e 'shift; print qq(inline|2|0|-|@ARGV|$^X)'": "0|-",
}


@pytest.fixture(scope="module")
def perls(module_store):
    files = {f"bin/line{n}": line + TELL for n, line in enumerate(LINES)}
    files["lib/deep/tool.pl"] = "#!/usr/bin/env perl" + TELL
    files["bin/requires"] = '#!/usr/bin/perl\nrequire($0 =~ s/requires$/line0/r); print "required"'
    files["bin/variables"] = '#!/usr/bin/perl\nprint map "$_=$ENV{$_}\\n", sort keys %ENV'
    script = "cp -r bin lib $out; ln -s ../lib/deep/tool.pl $out/bin/tool"
    toml = 'environment.OURS = "default"\ncheck.script = "tool | grep ^tool"'
    module_store.recipe("perls", script, files=files, requires=["perl"], toml=toml)
    return module_store


@pytest.fixture(scope="module", params=["path", "view", "export"])
def top(request, perls, tmp_path_factory):
    return tree_of(request.param, perls, "perls", tmp_path_factory.mktemp("tree"))


def test_every_form_of_first_line_starts_the_closures_interpreter(top):
    for number, (line, expected) in enumerate(LINES.items()):
        said, _, perl = output_of(
            top / f"bin/line{number}", "x y", env={"GIVEN": "given"}
        ).rpartition("|")
        name = "inline" if "inline" in line else f"line{number}"
        assert said == f"{name}|2|{expected}|x y", line
        assert "/external/perl/" in perl or "/.store/" in perl, line


def test_a_script_can_be_required_and_linked_to(top, tmp_path):
    assert output_of(top / "bin/requires") == "required"
    said = output_of(top / "bin/tool")
    assert said.startswith("tool|2|") and not said.endswith("|/usr/bin/perl")
    (tmp_path / "alias").symlink_to(top / "bin/line0")
    assert output_of("./alias", cwd=tmp_path).startswith("alias|2|")


def test_a_script_gets_the_environment_that_it_was_given(perls):
    given = {"BASH_FUNC_module%%": "() { echo 'it'; }", "a.b": "c", "OURS": "mine"}
    program = perls.realise("perls") / "bin/variables"
    seen = dict(line.split("=", 1) for line in output_of(program, env=given).splitlines())
    # Where sh is bash, it adds these.
    assert {
        n: v for n, v in seen.items() if n not in ("PWD", "SHLVL", "_")
    }.items() >= given.items()
    assert not [name for name in seen if name.startswith(("store_", "_s", "LD_"))]
    assert "OURS=default" in output_of(program)
