"""For ten times the packages and edges, no command does more than fifteen times the work."""

import functools

import pytest

from store.base.disk import remove_tree
from store.cache.format.signing_keys import generate_key
from tests.support.driver import Driver
from tests.test_growth.counting import import_all_commands, lines_run
from tests.test_growth.graphs import SHAPES, register_all, write_project

SMALL, LARGE, MOST_GROWTH = 10, 100, 15
# Each function is judged alone too, since the sum would hide a cheap quadratic loop at these sizes.
# It may pass the limit by this share of the command's lines, as when a batch first fills up.
SLACK = 0.02
# Each is run in turn in the project, on the store that it names. `built` has every path, also
# with base.edition=2. The others start empty, and those that begin with `pulling` have pull-from.
COMMANDS = [
    ("built", "realise"),
    ("built", "realise --dry-run"),
    ("built", "realise --dry-run --set base.edition=3"),
    ("empty", "realise --dry-run"),
    ("built", "run -- true"),
    ("built", "export --to ../export"),
    ("built", "verify"),
    ("built", "verify top"),
    ("built", "verify ../export"),
    ("built", "verify --repair"),
    ("built", "why top base"),
    ("built", "graph --build"),
    ("built", "graph --dot TOP"),
    ("built", "diff top top --closure --set base.edition=2"),
    ("built", "sbom --build"),
    ("built", "sbom TOP"),
    ("built", "provenance --closure"),
    ("built", "explain --set base.edition=3"),
    ("built", "audit --closure"),
    ("built", "audit --build-requires TOP"),
    ("built", "push --build-requires --sources --to ../cache"),
    ("built", "push --set base.edition=2 --to ../cache"),
    ("built", "push --to ../cache"),
    ("built", "audit --closure --against ../cache"),
    ("built", "cache list ../cache"),
    ("built", "cache verify ../cache"),
    ("built", "cache copy ../cache ../mirror"),
    ("built", "cache prune ../mirror --keep 1"),
    ("pulled", "pull top --from ../cache"),
    ("pulling", "realise --dry-run"),
    ("pulling", "realise --dry-run --set base.edition=3"),
    ("pulling", "realise"),
    ("built", "publish --set base.edition=2 --to ../area --view main"),
    ("built", "publish --build-requires --to ../area --view main --dry-run"),
    ("built", "publish --to ../area --view main"),
    ("built", "verify ../area"),
    ("built", "audit --closure --against ../area"),
    ("empty", "run --reference ../area -- true"),
    ("empty", "history main --from ../area"),
    ("empty", "rollback main --from ../area --dry-run"),
    ("empty", "history top --from ../cache"),
    ("empty", "rollback top --from ../cache --dry-run"),
    ("built", "retire --from ../area --keep 1"),
    ("publishing", "publish top --from ../cache --to ../other-area --view main"),
    ("built", "root add top"),
    ("built", "gc --dry-run"),
    ("built", "gc --older-than 0s"),
    ("built", "root remove top"),
    ("built", "gc top"),
    ("built", "gc --max-size 1k"),
]


@pytest.fixture(scope="module")
def measure(tmp_path_factory):
    """Gives, for a shape and a size, the lines that each command runs in each function."""
    import_all_commands()

    @functools.cache
    def measured(shape, count):
        directory = tmp_path_factory.mktemp(f"{shape}-{count}")
        project = write_project(directory / "project", shape, count)
        generate_key(f"{directory}/key")
        machines = {name: _machine(directory, name) for name, _ in COMMANDS}
        register_all(machines["built"], project, ["base.edition=2"])
        top = register_all(machines["built"], project)
        lines = {
            (name, command): lines_run(machines[name], command.replace("TOP", top).split(), project)
            for name, command in COMMANDS
        }
        remove_tree(str(directory))
        return lines

    return measured


def _machine(directory, name):
    machine = Driver(directory / name / "store", directory / name / "downloads", directory / name)
    lines = ['signing-key = "../key"', 'trusted-keys = ["../key.pub"]']
    if name == "pulling":
        lines.append('pull-from = ["../cache"]')
    machine.settings.write_text("\n".join(lines))
    return machine


@pytest.mark.large
@pytest.mark.parametrize("command", COMMANDS, ids=": ".join)
@pytest.mark.parametrize("shape", SHAPES)
def test_work_grows_in_proportion_to_the_graph(measure, shape, command):
    fixed = measure("wide", 0)[command]
    small, large = (measure(shape, count)[command] - fixed for count in (SMALL, LARGE))
    most = {name: MOST_GROWTH * small[name] + SLACK * large.total() for name in large}
    too_fast = [(name, small[name], n) for name, n in large.most_common() if n > most[name]]
    assert too_fast == []
    assert large.total() <= MOST_GROWTH * small.total()
