"""Make one project of a list of PyPI pins, build them all from source, and import each.

    python -m tests.corpus.try_pins LIST DIRECTORY [--keys FILE] [--python 3.9] [--only NAME...]

Each line of LIST is NAME==VERSION. The project and its log stay in DIRECTORY, so a second run only
builds what has changed. FILE has a table for each pin that needs more than its line, with the pin's
keys and `why`, which gives the reason. `no-binary = false` there takes a wheel,
`left-out = true` keeps the pin out of the project, and `broken = true` says that the list's own
versions keep it from importing. The directories `recipes` and `patches` beside FILE are copied into
the project. The exit status is 1 if any other pin fails.
"""

import argparse
import json
import re
import shutil
import subprocess
import tomllib
from collections import Counter
from pathlib import Path

import tomlkit

from derivations.recipes.python_names_and_markers import project_name
from tests.corpus.try_sources import store
from tests.support.driver import COMMAND

# One process a pin, so that no pin's import helps another's. Each prints one line.
IMPORT_EACH = """\
script=$1 && shift && export HOME=$PWD/home && mkdir -p "$HOME" && cd "$HOME" || exit
for name do
    python3 "$script" "$name" >out 2>err </dev/null && said=out || said=err
    printf '%s %s %s\\n' "$name" $said "$(grep . $said | tail -n 1)"
    cat err >&2
done
"""


def write_project(options, versions, keys):
    pins = {name: {"version": f"=={version}"} for name, version in versions.items()}
    for name, own in keys.items():
        for_store = {key: own[key] for key in own if key not in ("why", "broken")}
        pins[name] = pins.get(name, {}) | for_store
    project = {"python": options.python} if options.python else {}
    if options.unoptimised is not None:
        project["flags"] = {language: ["-O0", "-g0"] for language in ("c", "cxx")}
        project["flags"]["skip"] = [f"pypi:{name}" for name in options.unoptimised]
    project["pypi"] = {name: pin for name, pin in pins.items() if not pin.get("left-out")}
    project["pypi-options"] = {"no-binary": True}
    for name in ("recipes", "patches"):
        if options.keys and (beside := options.keys.with_name(name)).is_dir():
            shutil.copytree(beside, options.directory / name, dirs_exist_ok=True)
    if (options.directory / "recipes").is_dir():
        project["recipes"] = ["recipes"]
    (options.directory / "store.toml").write_text(tomlkit.dumps(project))


def locked_files(project):
    """Lock the project, and return the file of each pin."""
    # The tool may have been changed since the last run.
    (project / "store.lock").unlink(missing_ok=True)
    if store(project, "lock") is None:
        raise SystemExit(f"the project does not lock; see {project / 'log'}")
    (lock,) = project.glob("locks/pins-*.lock")
    return {pin["name"]: pin["file"] for pin in json.loads(lock.read_text())["packages"]}


def build(project, names):
    """Realise `names`. Return what went wrong, by the name of each package that was not made."""
    with open(project / "log", "a") as log:
        command = [*COMMAND, "realise", "--keep-going", "--json", *names]
        done = subprocess.run(command, cwd=project, stdout=subprocess.PIPE, stderr=log, text=True)
    if not done.returncode:
        return {}
    error = json.loads(done.stdout)["error"]
    if "skipped" not in error:
        raise SystemExit(error["message"])
    problems = dict.fromkeys(error["skipped"], "a package that its build needs has failed")
    problems |= {one["path"]: one["message"].partition("\n")[0] for one in error["failed"]}
    return {Path(path).parent.name: problem for path, problem in problems.items()}


def import_each(project, packages, names):
    """Import the pins `names` in one view of `packages`. Return each one's stream and last line."""
    script = Path(__file__).with_name("import_pin.py").resolve()
    said = store(project, "run", *packages, "--", "sh", "-c", IMPORT_EACH, "-", script, *names)
    if said is None:
        raise SystemExit(f"the pins do not run together; see {project / 'log'}")
    lines = (f"{line} ".split(" ", 2) for line in said.splitlines())
    return {name: (stream, text.strip()) for name, stream, text in lines}


def outcome(keys, file, problem, imported):
    """Return the kind of a pin's outcome, and the details."""
    why = keys.get("why", "")
    if not file:
        return "left out", why
    if problem:
        return "FAILS to build", problem
    stream, text = imported
    if stream != "out":
        return ("does not import", why) if keys.get("broken") else ("FAILS to import", text)
    if text == "0":
        why = f"{why} It has no module to import.".strip()
    if file.endswith(".whl"):
        return "wheel", why
    return "built with keys" if keys else "built from its line", why


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("list", type=Path)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--keys", type=Path, metavar="FILE")
    parser.add_argument("--python", help="the project's version of Python")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="lock all, and try only these")
    parser.add_argument(
        "--unoptimised",
        nargs="*",
        metavar="EXCEPT",
        help="compile faster, with -O0 -g0, except for the pins that are named",
    )
    options = parser.parse_args()
    (project := options.directory).mkdir(parents=True, exist_ok=True)
    lines = re.findall(r"(?m)^([\w.-]+)\s*==\s*([^\s;#]+)", options.list.read_text())
    versions = {project_name(name): version for name, version in lines}
    keys = tomllib.loads(options.keys.read_text()) if options.keys else {}
    write_project(options, versions, keys)
    files = locked_files(project)
    names = list(map(project_name, options.only or versions))
    packages = [f"pypi:{name}" for name in names if name in files] if options.only else ["pins"]
    if problems := build(project, packages):
        if options.only:
            raise SystemExit("\n".join(map(": ".join, problems.items())))
        # The others are still imported, from a view of all that could be made.
        packages = [f"pypi+{name}" for name in files if f"pypi+{name}" not in problems]
    made = [name for name in names if name in files and f"pypi+{name}" not in problems]
    imported = import_each(project, packages, made)
    kinds = Counter()
    for name in names:
        facts = files.get(name), problems.get(f"pypi+{name}"), imported.get(name)
        kind, details = outcome(keys.get(name, {}), *facts)
        kinds[kind] += 1
        print(f"{name}=={versions[name]}: {kind}" + (f": {details}" if details else ""))
    print(f"Of {len(names)} pins:", ", ".join(f"{n} {kind}" for kind, n in kinds.most_common()))
    return bool(problems) or any(kind.startswith("FAILS") for kind in kinds)


if __name__ == "__main__":
    raise SystemExit(main())
