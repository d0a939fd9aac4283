"""A repeated `store run` starts from a record, and gives what planning would give."""

import marshal
import os
import re
import shutil
import sys

import pytest

from store.base.disk import remove_tree
from store.gc.choose_garbage import Limits
from store.gc.collect import collect
from store.repeat_run import record
from tests.support import driver
from tests.support.driver import REPOSITORY, output_of, write_files
from tests.support.exports import Host

SHOW = ("--", "sh", "-c", "env | sort; grep SigIgn /proc/$$/status")
APP = 'name = "app"\nversion = "1"\nbare = true\nrequires = ["low"]\nenvironment.WORD = "{}"\n'
LOW = 'name = "low"\nversion = "{}"\nbare = true\n'


class Runner:
    """Runs in a project whose `app` needs `low`, and tells which way each run took."""

    def __init__(self, store, directory):
        self.store, self.words = store, ["run"]
        files = {"store.toml": 'packages = ["app"]\nrecipes = ["own"]', "own/note": ""}
        self.project = write_files(directory, files)
        write_files(store.recipes, {"app.toml": APP.format("one"), "low.toml": LOW.format(1)})
        store.env["PYTHONPROFILEIMPORTTIME"] = "1"

    def run(self, *command, **options):
        """Returns what the command and `store` have printed, and sets `has_planned`."""
        process = self.store.start(*self.words, *command or SHOW, cwd=self.project, **options)
        out, err = process.communicate()
        self.has_planned = "store.context" in err
        return process.returncode, out, re.sub(r"(?m)^import time:.*\n", "", err)

    def repeated(self):
        """Run until the record is used. A run that builds, or reads a new file, leaves none."""
        for _ in range(8):
            found = self.run()
            if not self.has_planned:
                return found
        pytest.fail(f"no run started from a record: {found}")

    def planned(self):
        remove_tree(str(self.store.root / ".store/runs"))
        found = self.run()
        assert self.has_planned
        return found


@pytest.fixture
def runner(empty_store, tmp_path):
    return Runner(empty_store, tmp_path / "project")


def edit_keeping_size_and_time(file, old, new):
    before = file.stat()
    file.write_text(file.read_text().replace(old, new))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_each_change_is_noticed(runner, tmp_path):
    store, recipes = runner.store, runner.store.recipes
    changes = [
        lambda: edit_keeping_size_and_time(recipes / "app.toml", "one", "two"),
        lambda: store.env.update(WORD="the user's"),
        lambda: store.env.update(PATH=f"/elsewhere:{os.environ['PATH']}"),
        # A directory that is searched first gains a recipe.
        lambda: write_files(runner.project / "own", {"low.toml": LOW.format(2)}),
        lambda: runner.words.append("low"),
        lambda: store.settings.write_text("jobs = 'many'"),
    ]
    for change in changes:
        before = runner.repeated()
        change()
        after = runner.run()
        assert runner.has_planned and after != before
    assert after[0] == 2


def test_the_record_gives_what_planning_gives(runner):
    runner.repeated()
    runner.store.env["UNREAD"] = "passed on"
    found = runner.run()
    assert not runner.has_planned
    assert "UNREAD=passed on" in found[1] and "WORD=one" in found[1]
    assert found == runner.planned()
    assert runner.run("--", "sh", "-c", "exit 7")[0] == 7 and not runner.has_planned
    code, _, said = runner.run("--", "absent")
    assert code == 2 and "cannot run absent" in said
    (file,) = (runner.store.root / ".store/runs").iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    assert runner.run() == found


def test_a_changed_source_and_a_removed_path_are_built(store, tmp_path):
    runner = Runner(store, tmp_path / "project")
    source = store.recipe("repeated", "cp word $out", files={"word": "one"}) / "src"
    runner.words.append("repeated")
    show = "--", "sh", "-c", "cat $REPEATED_ROOT/word"
    runner.repeated()
    edit_keeping_size_and_time(source / "word", "one", "two")
    assert runner.run(*show)[1] == "two"
    runner.repeated()
    remove_tree(str(store.path("repeated")))
    assert runner.run(*show)[1] == "two"


def test_a_change_of_the_tool_is_noticed(runner, tmp_path, monkeypatch):
    for name in ("derivations", "sandbox", "store"):
        shutil.copytree(REPOSITORY / name, tmp_path / "tool" / name)
    shutil.copy(REPOSITORY / "cli.py", tmp_path / "tool")
    monkeypatch.setattr(driver, "COMMAND", [sys.executable, str(tmp_path / "tool/cli.py")])
    before = runner.repeated()
    # No module has this text, but the launcher of a view does.
    edit_keeping_size_and_time(tmp_path / "tool/store/objects/templates/launch.sh", "The", "Our")
    after = runner.run()
    assert runner.has_planned and after != before and after == runner.planned()
    runner.repeated()
    with open(tmp_path / "tool/store/settings.py", "a") as file:
        file.write("print('upgraded', flush=True)\n")
    assert runner.run()[1].startswith("upgraded\n")


def test_the_gpus_are_looked_at_each_time(runner, tmp_path):
    host = Host(tmp_path / "host", hidden=tmp_path)
    for name, backend in (("low", "cpu"), ("low-cuda", "cuda")):
        targets = ["sm_80"] if backend == "cuda" else []
        toml = (
            f'backend = {{ name = "{backend}", targets = {targets} }}\nenvironment.ON = "{backend}"'
        )
        write_files(
            runner.store.recipes, {f"{name}.toml": LOW.format(1).replace("low", name) + toml}
        )
    runner.words += ["low", "low-cuda"]
    runner.store.env["PATH"] = f"{host.folder}/bin:{os.environ['PATH']}"
    host.nvidia("8.0")
    assert "ON=cuda" in runner.repeated()[1]
    host.nvidia("7.5")
    _, out, said = runner.run()
    assert "ON=cpu" in out and said.count("a GPU cannot be used") == 1
    assert runner.repeated() == runner.planned() == (0, out, said)


def test_gc_keeps_what_runs_and_counts_the_use(runner):
    # Not the project's own packages, which its .store-env would keep.
    runner.words += ["app", "low"]
    runner.repeated()
    store, used = runner.store, runner.store.root / ".store/used"
    marks = [used / store.path("app").name[-32:], *(store.root / ".store/views").iterdir()]
    for mark in marks:
        os.utime(used / mark.name, (0, 0))
    code = "import os; os.closerange(3, 9999); print(flush=True); input()"
    words = *runner.words, "--", "env", "-i", sys.executable, "-c", code
    with store.start(*words, cwd=runner.project, stdin=-1) as process, store.context() as context:
        process.stdout.readline()
        runner.run()
        assert not {removal.kind for removal in collect(context, Limits(0)).removed} & {
            "path",
            "view",
        }
        assert "store.context" not in process.communicate("\n")[1]
    assert all((used / mark.name).stat().st_mtime > 0 for mark in marks)
    for _ in range(5):
        runner.run()
    assert len(list((store.root / ".store/work").iterdir())) == 1
    with store.context() as context:
        assert {"path", "view"} <= {r.kind for r in collect(context, Limits(0)).removed}


def test_settings_from_a_pipe_are_not_recorded(runner):
    runner.repeated()
    runner.store.env["STORE_SETTINGS"] = "/dev/stdin"
    for _ in range(2):
        runner.run(stdin=-1)
        assert runner.has_planned


@pytest.mark.parametrize(
    ("changed", "is_recent"), [(99.99, True), (99.5, False), (99, True), (98, False), (200, True)]
)
def test_a_file_that_may_change_again_in_its_clock_tick_is_recent(monkeypatch, changed, is_recent):
    monkeypatch.setattr(record._recording, "began", 100 * 10**9)
    assert record._is_recent(int(changed * 10**9)) == is_recent


def test_the_record_has_every_file_that_the_kernel_was_asked_for(runner, tmp_path):
    runner.repeated()
    remove_tree(str(runs := runner.store.root / ".store/runs"))
    trace = ["strace", "-e", "trace=%file", "-o", tmp_path / "calls", *driver.COMMAND]
    output_of(*trace, "run", "--", "true", env=runner.store.environment(), cwd=runner.project)
    (file,) = runs.iterdir()
    saved = marshal.loads(file.read_bytes())[1]
    recorded = {subject for _, subject in saved["answers"]} | set(saved["touched"])
    asked = set(
        re.findall(rf'"({re.escape(str(tmp_path))}/[^"]*)"', (tmp_path / "calls").read_text())
    )
    assert str(runner.store.recipes / "app.toml") in asked
    assert {p for p in asked - recorded if not re.search("/(runs|work|locks|bin/true)", p)} == set()


def test_the_record_asks_about_each_file_by_one_name(runner):
    runner.repeated()
    (file,) = (runner.store.root / ".store/runs").iterdir()
    answers = marshal.loads(file.read_bytes())[1]["answers"]
    source = str(REPOSITORY / "store/objects/launch/elf_stub.py")
    assert [kind for kind, path in answers if os.path.normpath(path) == source] == ["stat"]
    assert not [path for _, path in answers if "//" in path]
