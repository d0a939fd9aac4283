"""Time once each command that `benchmarks.peers` has no row for, and print a Markdown table.

The commands run in a small project that this program writes, and in a copy of each large project
that you name. A large project must be realised already. Its store gains a few small store paths.

example: python -m benchmarks.commands /var/tmp/bench --large examples/cms ~/cms-store zlib
"""

import argparse
import json
import shutil
import sys
import tarfile
import tomllib
from collections.abc import Iterator
from pathlib import Path

import tomlkit

from benchmarks.peers.bench import Bench, quoted, store
from store.commands import command_names
from store.commands._dispatch import _parser

_IN_PEERS = ("add", "export", "gc", "lock", "publish", "pull", "push", "realise", "run", "verify")
_RELEASES = 4
_TRUST = "--trust ../key.pub"
_PROGRAM = "from store import api\nwith api.Context() as context: {}"
# In this order, each in the project's directory. The package `top` needs all the others, and
# builds in no time. The area and the cache have its releases 1 to 4. Commands that are not timed
# stand before a `&&`. A row that starts with `api.` is timed as a whole Python program.
_COMMANDS = (
    "store --help",
    "store completion bash",
    "store schema",
    "store doctor",
    "store keygen ../other-key",
    "store init ../empty",
    "store init ../converted --from ../requirements.txt",
    "store lock --project ../old && store migrate --project ../old",
    "store accept",
    "store install",
    "store activate",
    "store realise python3 && store install humanize",
    "store outdated",
    "store uninstall humanize",
    "store fetch",
    "store list",
    "store list --installed",
    "store list --search compress",
    "store path",
    "store show top",
    "store log top",
    "store why top $NEEDED",
    "store graph --build",
    "store sbom --build",
    "store provenance --closure",
    "store scan --advisories ../advisories",
    "store scan ../area --advisories ../advisories",
    f"store scan ../cache --advisories ../advisories {_TRUST}",
    "store root add --as benchmark",
    "store root list",
    "store root remove benchmark",
    "store gc --dry-run --older-than 0s",
    "store diff $FIRST top --closure",
    "store diff ../area",
    "store report --against ../area",
    "store shell top --fresh -- true",
    "store audit top",
    "store audit top --against ../area",
    f"store audit top --against ../cache {_TRUST}",
    "store verify ../area",
    "store history main --from ../area",
    f"store history top --from ../cache {_TRUST}",
    "store rollback main --from ../area",
    f"store rollback top --from ../cache --key ../key {_TRUST}",
    "store retire --from ../area --keep 2",
    "store cache list ../cache",
    f"store cache verify ../cache {_TRUST}",
    f"store cache copy ../cache ../mirror {_TRUST}",
    f"store cache prune ../mirror --keep 1 --older-than 0s {_TRUST}",
    "api.list_roots(context)",
    "api.sbom(context, api.Request(['top']))",
    "api.verify(context, api.Request(['../area']))",
    "store new ../source-1.tar --name new",
    f"store bump top {_RELEASES + 1}",
    "store explain top",
    "store realise --dry-run",
    "store develop top ../checkout",
)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.commands",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("folder", help="where to work; it needs twice the size of a large project")
    parser.add_argument(
        "--large",
        nargs=3,
        action="append",
        default=[],
        metavar=("PROJECT", "STORE", "NEEDED"),
        help="a project's directory, its store's directory, and a package deep in its closure",
    )
    args = parser.parse_args()
    if missing := untimed_commands():
        sys.exit(f"error: {__file__} has no row for {', '.join(missing)}")
    bench = Bench(str(Path(args.folder).absolute()), 1)
    try:
        inputs = [_small_input(bench), *args.large]
        columns = [
            list(_survey(bench, Path(project).absolute(), Path(root).absolute(), needed))
            for project, root, needed in inputs
        ]
    finally:
        bench.clear()
    print("Each cell has processor-seconds, and the peak memory of the largest process.\n")
    print(f"| Command | {' | '.join(Path(project).absolute().name for project, *_ in inputs)} |")
    print("|---" * (len(inputs) + 1) + "|")
    for command, *cells in zip(_COMMANDS, *columns, strict=True):
        print(f"| `{command.rpartition(' && ')[2]}` | {' | '.join(cells)} |")


def untimed_commands() -> list[str]:
    """Return the commands, such as `show` or `cache list`, that no benchmark times."""
    wanted = []
    for name in command_names():
        parser = _parser(name)[1]
        actions = [c for flag in parser._actions if flag.dest == "action" for c in flag.choices]
        wanted += [f"{name} {action}" for action in actions] or [name]
    timed = [f"{command.rpartition(' && ')[2]} " for command in _COMMANDS]
    return [
        name
        for name in wanted
        if name not in _IN_PEERS and not any(row.startswith(f"store {name} ") for row in timed)
    ]


def _survey(bench: Bench, project: Path, root: Path, needed: str) -> Iterator[str]:
    """Yield a cell of the table for each command, run on a copy of `project`."""
    bench.settle()
    _write_inputs(bench.folder / "out", project)
    start = f"cd out/project; export STORE_ROOT={quoted(root)} NEEDED={quoted(needed)}"
    plan = bench.run(f"{start}; store realise --dry-run").splitlines()
    if any(not line.startswith("keep ") and "/top/1-" not in line for line in plan):
        sys.exit(f"error: the store {root} lacks packages of {project}; realise them first")
    start += f" FIRST={quoted(bench.run(f'{start}; store path top'))}"
    release = "store publish --to ../area --view main; store push top --to ../cache --key ../key"
    bench.run(f"{start}; store keygen ../key; {release}")
    for version in range(2, _RELEASES + 1):
        bench.run(f"{start}; store bump top {version}; {release}")
    for command in _COMMANDS:
        before, _, timed = command.rpartition(" && ")
        bench.run(f"{start}; {before}")
        if timed.startswith("api."):
            timed = f"python -c {quoted(_PROGRAM.format(timed))}"
        seconds, memory = bench.cost(f"{start}; {timed}")
        yield f"{seconds:.2f} s, {memory / 1e6:.0f} MB"


def _small_input(bench: Bench) -> tuple[Path, Path, str]:
    """Write and realise a project of one recipe. Return what `--large` would take."""
    (recipes := bench.folder / "ready/small/recipes").mkdir(parents=True)
    (recipes.parent / "store.toml").write_text('packages = ["base"]\nrecipes = ["recipes"]\n')
    text = 'name = "base"\nversion = "1"\nbuild.script = "echo 1 >$out/base"\n'
    (recipes / "base.toml").write_text(text)
    bench.run(store("ready/store", "realise --project ready/small"))
    return recipes.parent, bench.folder / "ready/store", "base"


def _write_inputs(out: Path, project: Path) -> None:
    """Copy `project` and give it the package `top`. Write the other files that commands read."""
    copy = out / "project"
    shutil.copytree(project, copy, symlinks=True, ignore=shutil.ignore_patterns(".store-env"))
    settings = tomllib.loads((copy / "store.toml").read_text())
    pins = list(settings.get("pypi", ()))
    top = {
        "name": "top",
        "version": "1",
        "requires": settings.get("packages", []) + (["pins"] if pins else []),
        "source": [{"path": "../../source-{version}.tar"}],
        "build": {"script": "cp version $out/version"},
    }
    settings["packages"] = ["top"]
    settings["recipes"] = ["benchmark", *settings.get("recipes", ())]
    (copy / "store.toml").write_text(tomlkit.dumps(settings))
    (copy / "benchmark").mkdir()
    (copy / "benchmark/top.toml").write_text(tomlkit.dumps(top))
    for version in range(1, _RELEASES + 2):
        (source := out / f"source-{version}").mkdir()
        (source / "version").write_text(str(version))
        (source / "Makefile").write_text("install:\n\tcp version $(PREFIX)\n")
        with tarfile.open(f"{source}.tar", "w") as archive:
            archive.add(source, source.name)
    pins = pins or ["humanize"]
    (out / "requirements.txt").write_text("\n".join(pins))
    (out / "old/recipes").mkdir(parents=True)
    (out / "old/store.toml").write_text('packages = ["pins"]\nrecipes = ["recipes"]\n')
    old = {"name": "pins", "version": "1", "requires": ["python3"]}
    old["import"] = {"registry": "pypi", "packages": pins}
    (out / "old/recipes/pins.toml").write_text(tomlkit.dumps(old))
    # Made-up advisories, which apply to no version that exists.
    (out / "advisories").mkdir()
    for number in range(1000 * len(pins)):
        package = {
            "ecosystem": "PyPI",
            "name": pins[number] if number < len(pins) else f"p{number}",
        }
        span = {"type": "ECOSYSTEM", "events": [{"introduced": "0"}, {"fixed": "0.0.1"}]}
        affected = [{"package": package, "ranges": [span]}]
        advisory = {"id": f"X-{number}", "modified": "2026-01-01T00:00:00Z", "affected": affected}
        (out / f"advisories/{number}.json").write_text(json.dumps(advisory))


if __name__ == "__main__":
    main()
