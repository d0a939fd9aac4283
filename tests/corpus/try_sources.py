"""Put a list of Debian's source archives through `store new` and `store realise`.

    python -m tests.corpus.try_sources LIST DIRECTORY [--first N] [--only NAME...]

Each line of LIST holds a `pool/...` path and its SHA-256. Each source is also built by the plain
commands in by_hand.sh. It passes if its recipe builds with no edit, and installs every program,
library and plugin that those commands do. The projects and their logs stay in DIRECTORY.

A source that has a table in edits.toml gets that edit, and is counted apart.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tomllib
from collections import Counter
from pathlib import Path

import tomlkit

from tests.support.driver import COMMAND

BY_HAND = """\
name = "by-hand"
version = "1"
requires = {requires}
build-requires = [
    "gcc", "gfortran", "make", "cmake@3.31.8", "meson", "ninja", "autotools", "autoconf-archive",
    "gettext", "getconf", "bison", "flex", "perl", "python3",
]
options.arguments = "{arguments}"
source = [{{ debian = "{file}", sha256 = "{sha256}", unpack = false }}]
build.file = "{script}"
"""
EDITS = tomllib.loads(Path(__file__).with_name("edits.toml").read_text())


def store(project, *words):
    """Return what the command prints, or None if it fails."""
    with open(project / "log", "a") as log:
        done = subprocess.run(
            [*COMMAND, *words], cwd=project, stdout=subprocess.PIPE, stderr=log, text=True
        )
    return None if done.returncode else done.stdout.strip()


def products(names):
    """The programs, libraries and plugins among files. A static library equals a shared one."""
    found = set()
    for path in map(Path, names):
        if library := re.fullmatch(r"(.+?)([-.][\d.]+)?\.(a|so)(\.\d+)*", path.name):
            found.add(library[1])
        elif path.parts[0] in ("bin", "sbin", "libexec") and not path.name.startswith("."):
            found.add(path.name)
    return found


def installed_by_hand(project, file, sha256, libraries, arguments):
    """The files that the plain commands install. The list is kept for later runs."""
    if not (kept := project.with_name(f"{project.name}.by-hand")).exists():
        recipe = BY_HAND.format(
            file=file,
            sha256=sha256,
            script=Path(__file__).with_name("by_hand.sh").resolve(),
            requires=libraries,
            arguments=" ".join(arguments),
        )
        (project / "recipes/by-hand.toml").write_text(recipe)
        path = store(project, "realise", "by-hand")
        kept.write_text(Path(path, "installed").read_text() if path else "")
    return kept.read_text().splitlines()


def outcome(project, file, sha256):
    shutil.rmtree(project, ignore_errors=True)
    project.mkdir(parents=True)
    store(project, "init")
    is_written = store(project, "new", file, "--name", "package") is not None
    recipe_file = project / "recipes/package.toml"
    recipe = tomlkit.parse(recipe_file.read_text() if is_written else "")
    if is_written and (edit := EDITS.get(project.name, {}).get("args", [])):
        recipe["build"].setdefault("args", []).extend(edit)
        recipe_file.write_text(tomlkit.dumps(recipe))
    built = is_written and store(project, "realise", "package")
    libraries = recipe.unwrap().get("requires", [])
    by_hand = installed_by_hand(project, file, sha256, libraries, edit if is_written else [])
    if not built:
        where = "in realise" if is_written else "in new"
        return ("failed", where) if by_hand else ("failed by hand too", "")
    files = [path.relative_to(built) for path in Path(built).rglob("*") if not path.is_dir()]
    if lacking := products(by_hand) - products(files):
        return "incomplete", " ".join(sorted(lacking))
    return "passed with an edit" if edit else "passed", "" if by_hand else "the plain commands fail"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("list", type=Path)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--first", type=int, help="try only this many")
    parser.add_argument("--only", nargs="+", help="try only these source packages")
    flags = parser.parse_args()
    lines = [line for line in flags.list.read_text().splitlines() if line and line[0] != "#"]
    counts = Counter()
    for file, sha256 in map(str.split, lines[: flags.first]):
        name = Path(file).parent.name
        if not flags.only or name in flags.only:
            result, detail = outcome(flags.directory.resolve() / name, file, sha256)
            counts[result] += 1
            print(f"{name}: {result}{detail and f' ({detail})'}", flush=True)
    print(", ".join(f"{count} {result}" for result, count in counts.items()))
    return bool(counts["failed"] or counts["incomplete"])


if __name__ == "__main__":
    sys.exit(main())
