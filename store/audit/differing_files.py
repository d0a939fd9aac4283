"""Name the files in which two copies of a store path differ, and the likely causes."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from typing import cast

import msgspec

from derivations.file_tree import Entry
from store.audit.causes.compare_by_file_format import examine
from store.audit.causes.kinds_of_cause import Cause, Finding, inside
from store.audit.causes.text_differences import compare_line
from store.audit.results import Difference, difference
from store.base import disk
from store.build.vary_environment_for_audit import TRACES
from store.context import Context
from store.explain.diff import changed_names
from store.objects.generated_trees import Node, lay_out_without_files, listing
from store.verify.read_store_path_files import PathFiles

SIDES = ("audited", "rebuilt")
_KINDS = {"dir": "a directory", "link": "a link", "file": "a file", "exec": "an executable file"}
_MOST_DIFFOSCOPE = 256 << 10


def differences(
    context: Context, old: PathFiles, new: PathFiles, directory: str
) -> list[Difference]:
    """Return each file in which two copies of a package differ, with the likely causes.

    It leaves both versions of those files in `directory/audited` and `directory/rebuilt`.
    """
    names = changed_names(old.tree, new.tree)
    for side, subject in zip(SIDES, (old, new), strict=True):
        _write_out(subject, names, f"{directory}/{side}")
    gone = [name for name in names if name not in new.tree]
    come = [name for name in names if name not in old.tree]
    renamed = dict(zip(gone, come, strict=True)) if len(gone) == len(come) else {}
    renamed |= {after: before for before, after in renamed.items()}
    jobs = tuple(str(subject.manifest.provenance.jobs) for subject in (old, new))
    found, varied = [], new.manifest.provenance.varied
    for number, name in enumerate(names):
        context.stop_if_cancelled()
        context.reporter.update("audit", f"examining file {number + 1} of {len(names)}")
        before, after = old.tree.get(name), new.tree.get(name)
        if before and after and before.is_file and after.is_file and before.value != after.value:
            findings = examine(name, *(f"{directory}/{side}/{name}" for side in SIDES))
        elif before and after and before.kind == after.kind == "link":
            findings = inside("entry", "link text", _as_text(before.value, after.value))
        else:
            findings = [Finding(("entry",), (), _described(before), _described(after))]
            if other := renamed.get(name):
                guesses = _as_text(*((name, other) if before else (other, name)))
                known = (guess for guess in guesses if "unknown" not in guess.causes)
                findings += inside("entry", "name", known)
        found.append(difference(name, [_or_variation(one, jobs, varied) for one in findings]))
    return found


def diffoscope(context: Context, directory: str) -> str:
    """Run diffoscope in `directory`, save its report as diffoscope.txt, and return the start."""
    if not (program := shutil.which("diffoscope")):
        context.reporter.warn("--deep needs diffoscope, which is not on PATH")
        return ""
    report = f"{directory}/diffoscope.txt"
    command = [program, "--exclude-directory-metadata=yes", "--text-color=never", *SIDES]
    # Told to write a file itself, it stops at the first name that is not UTF-8.
    variables = os.environ | {"PYTHONIOENCODING": "utf-8:backslashreplace"}
    with open(report, "wb") as out:
        done = subprocess.run(
            command, cwd=directory, env=variables, stdout=out, stderr=subprocess.PIPE
        )
    if done.returncode not in (0, 1):
        last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        context.reporter.warn(f"diffoscope failed with status {done.returncode}: {last}")
    with open(report, encoding="utf-8", errors="replace") as file:
        return file.read(_MOST_DIFFOSCOPE)


def _write_out(subject: PathFiles, names: Sequence[str], directory: str) -> None:
    disk.remove_tree(directory)
    entries = {name: subject.tree[name] for name in names if name in subject.tree}
    tree = listing({name: Node(entry) for name, entry in entries.items()})
    lay_out_without_files(tree, directory)
    subject.fetch({name: f"{directory}/{name}" for name, entry in entries.items() if entry.is_file})


def _as_text(old: str, new: str) -> list[Finding]:
    return compare_line(os.fsencode(old), os.fsencode(new))


def _described(entry: Entry | None) -> str:
    if entry is None:
        return "absent"
    kind = _KINDS[entry.kind]
    return f"{kind} with {len(entry.sites)} embedded prefixes" if entry.sites else kind


def _or_variation(found: Finding, jobs: tuple[str, ...], varied: Sequence[str]) -> Finding:
    """Name as the cause what the audit has `varied`, or the count of `jobs`, if that shows."""
    causes = [
        cast(Cause, name)
        for name, trace in TRACES.items()
        if name in varied and trace in found.rebuilt and trace not in found.audited
    ]
    if found.causes[-1] == "random" and (found.audited, found.rebuilt) == jobs:
        causes.append("jobs")
    if not causes:
        return found
    known = (cause for cause in found.causes if cause not in ("unknown", "random"))
    return msgspec.structs.replace(found, causes=(*known, *causes))
