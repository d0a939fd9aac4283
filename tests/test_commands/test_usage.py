"""A flag is honoured or refused."""

import gc
import json
import os
import re
import signal

import pytest

import cli
from tests.support.driver import REPOSITORY, write_files

PATH = f"/store/el8_amd64_gcc13/external/app/1.0-{'a' * 32}"


@pytest.fixture
def main(empty_store, tmp_path, monkeypatch, capfd):
    """Runs a command in this process, in an empty directory. Returns its code and its errors."""
    for name, value in empty_store.environment().items():
        monkeypatch.setenv(name, value)
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    handler, umask, threshold = signal.getsignal(signal.SIGTERM), os.umask(0o22), gc.get_threshold()
    yield lambda *words: (cli.main(words), capfd.readouterr().err)
    signal.signal(signal.SIGTERM, handler)
    os.umask(umask)
    gc.set_threshold(*threshold)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("gc --max-size 100", "the size 100 has no unit"),
        ("realise app --memory 32", "such as 500M"),
        ("gc --platform deb13_amd64_gcc14", "--platform has no effect"),
        ("--platform deb13_amd64_gcc14 retire --from a --all", "--platform has no effect"),
        ("list --platform deb13", "no platform named deb13"),
        ("run app --json -- true", "--json has no effect"),
        ("graph app --dot --json", "--dot has no effect"),
        ("root list --set app.a=1", "--set has no effect"),
        ("realise app --dry-run --clean", "--clean has no effect"),
        ("realise app --clean --resume", "--resume has no effect"),
        ("realise app --tls-cert a.pem", "without --cluster"),
        ("verify --weaken proc", "without --repair"),
        ("verify --platform el8_amd64_gcc13", "without a name"),
        ("audit app --trust a.pub", "without --against"),
        ("audit app --html a --junit a", "the same file"),
        ("export app --to a.tar.zst --link", "--link has no effect"),
        (f"realise {PATH} --set app.a=1", "--set has no effect on a store path"),
        (f"path {PATH} --platform deb13_amd64_gcc14", "of another platform"),
        (f"push {PATH} --sources", "--sources has no effect"),
        (f"publish {PATH} --to a --build-requires", "--build-requires has no effect"),
        ("push app --to a --to b", "--to is given twice"),
        ("add . --name a --version 1 --keep-link lib/a", "matches no link"),
        ("push app --to=", "--to is empty"),
        ("path app --reference=", "--reference is empty"),
        ("root add app --as=", "--as is empty"),
        ("publish app --to=", "--to is empty"),
        ("export app --to deploy@host:/srv/app", "looks like HOST:PATH"),
        ("publish app --to s3://builds/area", "looks like HOST:PATH or a URL"),
        ("export app --to $HOME/app", "no shell has expanded"),
    ],
)
def test_a_flag_with_no_effect_is_refused_before_anything_is_written(main, line, words):
    code, said = main(*line.split())
    assert code == 2 and words in said and "\nhint: " in said
    assert not os.listdir()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("path app --json --fast", "unrecognized arguments: --fast"),
        ("--json pth app", "no command named pth"),
        ("--json", "required: COMMAND"),
        ("root lost --json", "invalid choice"),
        ("realise app --memory 32 --json", "such as 500M"),
        ("push app --to a --to b --json", "--to is given twice"),
        ("realise app --clean --resume --json", "--resume has no effect"),
    ],
)
def test_json_reports_a_mistake_in_the_command_line(empty_store, line, words):
    done = empty_store(*line.split(), code=2)
    error = json.loads(done.stdout)["error"]
    assert words in error["message"] and words in done.stderr and error["hint"]


def test_the_json_flag_of_another_command_is_not_ours(empty_store):
    assert not empty_store("run", "--fast", "--", "tool", "--json", code=2).stdout


def test_a_push_to_another_machine_makes_no_local_directory(main, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    data = write_files(tmp_path / "data", {"a": "1"})
    assert main("add", str(data), "--name", "data", "--version", "1")[0] == 0
    assert main("keygen", "~/a.key")[0] == 0
    push = ("push", "data", "--key", f"{tmp_path}/a.key")
    code, said = main(*push, "--to", "deploy@host:/srv/cache")
    assert code == 2 and "hint: " in said
    assert main(*push, "--to=~/cache")[0] == 0
    assert os.listdir(tmp_path / "cache") and not os.listdir()


def test_the_version_is_that_of_the_changelogs_first_section(empty_store):
    newest = re.search(r"(?m)^## (.*)", (REPOSITORY / "CHANGELOG.md").read_text())[1]
    assert empty_store("--version").stdout == f"store {newest}\n"
