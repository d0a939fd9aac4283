import ast
import re
import sys
from pathlib import Path

from store import api
from store.commands import GROUPS, command_names
from tests.support.driver import REPOSITORY, output_of

OTHER_NAMES = {"completion": [], "list": ["list_paths", "list_recipes"], "root": ["add_roots"]}


def test_every_command_has_a_function():
    for command in command_names():
        own = [n for n in api.__all__ if n == command or n.startswith(f"{command}_")]
        assert own or command in OTHER_NAMES, command
        assert all(callable(getattr(api, name)) for name in OTHER_NAMES.get(command, own))


def test_type_checkers_see_what_is_imported_late():
    (typed,) = (n for n in ast.parse(Path(api.__file__).read_text()).body if type(n) is ast.If)
    seen = {}
    exec(compile(ast.Module(typed.body, []), "api", "exec"), seen)
    assert all(getattr(api, name) is (seen | vars(api))[name] for name in api.__all__)


def test_help_lists_every_command_under_its_job(store):
    files = (REPOSITORY / "store/commands").glob("[a-z]*.py")
    assert sorted(file.stem for file in files) == command_names()
    text = store("--help").stdout
    for heading, names in GROUPS.items():
        section = text.partition(f"\n{heading}:\n")[2].partition("\n\n")[0]
        assert tuple(re.findall(r"(?m)^  (\w+) +\w", section)) == names


def test_a_run_with_nothing_to_do_loads_little(store):
    code = "import cli, sys; cli.main(['realise', 'gcc']); print(*sys.modules)"
    loaded = output_of(sys.executable, "-c", code, env=store.environment(), cwd=REPOSITORY).split()
    heavy = (
        "store.cache",
        "store.fetch",
        "store.build.make_path",
        "lmdb",
        "subprocess",
        "requests",
    )
    assert [name for name in loaded if name.startswith(heavy)] == []


def test_the_examples_of_the_manual_run(store, tmp_path):
    blocks = re.findall(r"(?s)```python\n(.*?)```", (REPOSITORY / "docs/python.md").read_text())
    variables = store.environment() | {"PYTHONPATH": str(REPOSITORY)}
    first, second = (
        output_of(sys.executable, "-c", b, env=variables, cwd=tmp_path) for b in blocks
    )
    assert first.split() == [str(store.path("gcc")), store.content("gcc")]
    for text in ("GNU Make", f"{tmp_path}/area/views/tools", "unknown-recipe did you mean make"):
        assert text in second


def test_a_program_that_passes_no_reporter_still_sees_warnings(empty_store):
    empty_store.recipe("app", toml='seal.remove = ["absent"]')
    code = (
        "import sys; sys.stderr = sys.stdout; from store import api\n"
        "with api.Context() as context: api.realise(context, api.Request(['app']))"
    )
    said = output_of(sys.executable, "-c", code, env=empty_store.environment(), cwd=REPOSITORY)
    assert said == "app: [seal] remove: absent matches nothing"
