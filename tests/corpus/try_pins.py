"""Build a list of PyPI pins from source, at one line each, and import them.

    python -m tests.corpus.try_pins LIST DIRECTORY [--sample N] [--python 3.9] [--keys FILE]

Each line of LIST is NAME==VERSION. The pins that are tried form one project in DIRECTORY, where the
log stays too. What else they need comes as wheels, at the list's versions. FILE is a TOML table
with more keys for those pins that need more than their line.
"""

import argparse
import random
import re
import tomllib
from pathlib import Path

import tomlkit

from derivations.recipes.python_names_and_markers import project_name
from tests.corpus.try_sources import store

IMPORT = """\
import importlib, importlib.metadata, sys
files = importlib.metadata.files(sys.argv[1])
modules = {f.parts[:-1] for f in files if f.name == "__init__.py"}
single = (f for f in files if len(f.parts) == 1 and f.suffix in (".py", ".so"))
modules |= {(f.name.partition(".")[0],) for f in single}
for parts in modules:
    is_top = not any(parts[:count] in modules for count in range(len(parts)))
    if is_top and all(map(str.isidentifier, parts)) and parts[0] not in ("test", "tests", "docs"):
        importlib.import_module(".".join(parts))
"""


def locks(options, versions, names):
    keys = tomllib.loads(options.keys.read_text()) if options.keys else {}
    project = {"python": options.python} if options.python else {}
    project["pypi"] = {
        name: {"version": f"=={versions[name]}", "no-binary": True} | keys.get(name, {})
        for name in names
    }
    prefer = [f"{name}=={version}" for name, version in versions.items()]
    project["pypi-options"] = {"prefer": prefer, "omit": options.omit}
    (options.directory / "store.toml").write_text(tomlkit.dumps(project))
    return store(options.directory, "lock") is not None


def lockable(options, versions, names):
    """Lock `names`, less each pin that an error blames. Return those that are left."""
    names = list(names)
    while names and not locks(options, versions, names):
        error = (options.directory / "log").read_text().rpartition("\nerror: ")[2]
        if not (blamed := [word for word in re.findall(r"[\w-]+", error) if word in names]):
            raise SystemExit(error)
        names.remove(blamed[0])
    return names


def outcome(project, name):
    if store(project, "realise", f"pypi+{name}") is None:
        return "does not build"
    if store(project, "run", f"pypi:{name}", "--", "python3", "-c", IMPORT, name) is None:
        return "does not import"
    return "passes"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("list", type=Path)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--sample", type=int, help="try only so many, chosen at random")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--omit", nargs="+", default=[], help="packages to do without")
    parser.add_argument("--python")
    parser.add_argument("--keys", type=Path)
    options = parser.parse_args()
    options.directory.mkdir(parents=True, exist_ok=True)
    # The tool may have been changed since the last run.
    (options.directory / "store.lock").unlink(missing_ok=True)
    lines = re.findall(r"(?m)^([\w.-]+)\s*==\s*([^\s;#]+)", options.list.read_text())
    versions = {project_name(name): version for name, version in lines}
    names = random.Random(options.seed).sample(list(versions), len(versions))
    names = options.only or names[: options.sample]
    locked = lockable(options, versions, names)
    if locked:
        store(options.directory, "realise", "--keep-going")
    passed = 0
    for name in names:
        result = outcome(options.directory, name) if name in locked else "does not lock"
        passed += result == "passes"
        print(f"{name}=={versions[name]}: {result}", flush=True)
    print(f"{passed} of {len(names)} pass")
    return passed != len(names)


if __name__ == "__main__":
    raise SystemExit(main())
