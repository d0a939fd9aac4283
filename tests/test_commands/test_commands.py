"""The command line's contract."""

import pytest

from store.commands import command_names
from tests.support.driver import write_files


@pytest.mark.parametrize("name", command_names())
def test_every_command_has_help_with_an_example(name, capsys):
    import cli

    with pytest.raises(SystemExit):
        cli.main([name, "--help"])
    assert f"store {name}" in capsys.readouterr().out.partition("example")[2]


def test_path_and_a_dry_run_make_nothing(empty_store):
    paths = empty_store("path", "py3-torch", "--json", "gcc").stdout
    assert paths.count('"exists": false') == 2
    assert not empty_store.root.exists()
    assert str(empty_store.path("gcc")) in empty_store("realise", "--dry-run", "gcc").stdout
    assert empty_store.json("list")["paths"] == []


def test_recipes_by_flag_come_before_the_variable_and_the_catalogue(empty_store, tmp_path):
    empty_store.recipe("gcc")
    folder = write_files(tmp_path / "mine", {"gcc.toml": 'name = "gcc"\nversion = "99"'})
    assert empty_store.path("gcc").name.startswith("1.0-")
    assert "/gcc/99-" in empty_store("--recipes", folder, "path", "gcc").stdout
    assert "/gcc/99-" in empty_store("path", "gcc", "--recipes", folder).stdout


def test_list_and_show(empty_store):
    empty_store.recipe("base")
    empty_store.recipe("group", requires=["base"], toml='description = "Mine"\noptions.n = 1')
    assert "not realised" in empty_store("show", "group").stdout
    path = empty_store.realise("group", "--set", "group.n=2")
    shown = empty_store.json("show", path)
    assert shown["derivation"]["options"] == {"n": "2"}
    assert [used["name"] for used in shown["manifest"]["references"]] == ["base"]
    listed = empty_store("list", "gro*").stdout
    assert "Mine" in listed and str(path) in listed and "base" not in listed


def test_run_passes_on_the_exit_code_and_keeps_values_as_text(store):
    toml = "environment.ODD = '$prefix/$(touch x) \"q\"'"
    script = 'mkdir $out/bin; printf \'#!/bin/sh\\necho "$ODD" "$@"; exit 7\' >$out/bin/odd'
    store.recipe("odd", f"{script}; chmod +x $out/bin/odd", toml=toml)
    done = store("run", "odd", "--", "odd", "--json", "--", "-j", code=7)
    assert done.stdout.endswith('/$(touch x) "q" --json -- -j\n')
    assert "cannot run absent" in store("run", "odd", "--", "absent", code=2).stderr


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["relise", "gcc"], "did you mean realise"),
        (["realise"], "NAME"),
        (["realise", "gcc", "-j0"], "above 0"),
        (["realise", "gcc", "--set", "nonsense"], "PKG.OPTION=VALUE"),
        (["realise", "gcc", "--recipes", "/no/such"], "/no/such does not exist"),
        (["realise", "/no/such/store/path"], "not a path of the store"),
        (["run", "gcc"], "no command"),
        (["add", ".", "--name", "../up", "--version", "1"], "--name cannot be"),
    ],
)
def test_bad_usage_exits_with_2(empty_store, words, said):
    assert said in empty_store(*words, code=2).stderr


def test_an_unknown_setting_is_never_ignored(empty_store):
    empty_store.settings.write_text("\njbos = 2")
    message = empty_store("list", code=2).stderr
    assert "settings.toml:2" in message and "did you mean jobs" in message


def test_the_compiler_works_through_run(store, tmp_path):
    (tmp_path / "main.c").write_text("int main() { return 7; }")
    store("run", "gcc", "--", "sh", "-c", "gcc main.c -o main && ./main", cwd=tmp_path, code=7)
