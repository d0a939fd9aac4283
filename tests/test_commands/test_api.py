import inspect
import pydoc
import re
import sys
import typing

import pytest

from derivations.graph_walk import nearest_first
from store import api
from store.commands import GROUPS, command_names
from tests.support.driver import REPOSITORY, output_of

OTHER_NAMES = {"completion": [], "list": ["list_paths", "list_recipes"], "root": ["add_roots"]}


def test_every_command_has_a_function():
    for command in command_names():
        own = [n for n in api.__all__ if n == command or n.startswith(f"{command}_")]
        assert own or command in OTHER_NAMES, command
        assert all(callable(getattr(api, name)) for name in OTHER_NAMES.get(command, own))


def types_in(hint):
    """Our own classes in a type such as `list[Root] | None`."""
    if isinstance(hint, type) and hint.__module__.startswith(
        ("store.", "derivations.", "sandbox.")
    ):
        return [hint]
    parts = hint if isinstance(hint, list) else typing.get_args(hint)
    return [found for part in parts for found in types_in(part)]


def types_used_by(thing):
    """The types in a function's signature, or in a class's constructor, fields and properties."""
    if thing is api.Step:  # The manual calls it opaque.
        return []
    annotated = [thing]
    if isinstance(thing, type) and inspect.isfunction(thing.__init__):
        annotated.append(thing.__init__)
    if thing is api.StorePath:
        getters = (getattr(v, "fget", getattr(v, "func", None)) for v in vars(thing).values())
        annotated += filter(None, getters)
    hints = [typing.get_type_hints(one) for one in annotated]
    return types_in([hint for own in hints for name, hint in own.items() if name[0] != "_"])


def test_each_type_of_a_signature_or_a_result_is_exported_under_its_name():
    reached = nearest_first([getattr(api, name) for name in api.__all__], types_used_by)
    types = [thing for thing in reached if isinstance(thing, type)]
    assert {api.Manifest, api.Amount, api.Finding} <= {t for a in types for t in types_used_by(a)}
    exported = {name: getattr(api, name) for name in api.__all__}
    assert [t for t in types if exported.get(t.__name__) is not t] == []


def test_help_shows_all_that_is_imported_and_describes_each_function():
    assert sorted(name for name in vars(api) if name[0] != "_") == sorted(api.__all__)
    text = pydoc.render_doc(api, renderer=pydoc.plaintext)
    for name in api.__all__:
        assert re.search(rf"(?m)^    (class {name}\(|{name}(\(| = ))", text), name
        thing = getattr(api, name)
        assert isinstance(thing, type) or thing.__doc__.split("\n")[0] in text, name


def test_it_needs_no_extra_until_one_is_used(empty_store):
    empty_store.recipe("app")
    code = """
import sys
sys.modules |= dict.fromkeys("boto3 botocore obstore dask distributed dask_jobqueue".split())
from derivations.errors import Error
from store.api import *
with Context() as context:
    for call in (
        lambda: realise(context, Request(["app"]), cluster=Cluster("tcp://127.0.0.1:1")),
        lambda: cache_list(context, "s3://builds/cache"),
    ):
        try:
            call()
        except Error as error:
            print(error.hint)
"""
    said = output_of(sys.executable, "-c", code, env=empty_store.environment(), cwd=REPOSITORY)
    assert re.findall(r"\[(\w+)\]", said) == ["cluster", "s3"]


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
        "store.build.make_store_path",
        "lmdb",
        "subprocess",
        "requests",
    )
    assert [name for name in loaded if name.startswith(heavy)] == []


@pytest.mark.parametrize("words", ["--help", "push --help", "audit --help"])
def test_help_loads_no_slow_library(words):
    code = "import atexit, cli, sys; atexit.register(lambda: print(*sys.modules)); cli.main()"
    loaded = output_of(sys.executable, "-c", code, *words.split(), cwd=REPOSITORY).split()
    assert "store.context" in loaded
    assert not {"store.api", "requests", "cryptography", "cyclonedx", "rattler"} & set(loaded)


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
