"""Each recipe in ./recipes that leaks something fails its audit with that named."""

import time
from pathlib import Path

import pytest

from store import api
from store.audit.causes.binary_differences import compare_raw
from tests.support.driver import output_of
from tests.support.exports import export_to

# The recipe, its file, the causes of the first finding, and where that is.
LEAKS = [
    ("leaks-time", "stamp", ("time",), "line 1"),
    ("leaks-time", "plain.gz", ("time",), "gzip header"),
    ("leaks-path", "program", ("elf-section", "path"), "section .debug_"),
    ("leaks-order", "list", ("order",), "line"),
    ("leaks-random", "config", ("random",), "line 1"),
    ("leaks-jobs", "log", ("jobs",), "line 1"),
    ("leaks-build-id", "libanswer.so", ("build-id",), ".note.gnu.build-id"),
    ("leaks-member", "libstamp.a", ("archive-member", "elf-section", "time"), "long-name.o"),
    ("leaks-member", "sources.tar", ("archive-member", "time"), "member empty"),
    ("leaks-symbol", "libkernel.so", ("elf-symbol", "random"), "symbol tmpxft_"),
    ("leaks-section", "libseed.so", ("elf-section",), "section .rodata, symbol seed"),
    ("leaks-bytecode", "module.pyc", ("bytecode", "path"), "code"),
    ("leaks-gpu-code", "libkernels.so", ("gpu-code", "elf-symbol", "random"), "gfx942"),
]


@pytest.fixture(scope="module")
def results(shared):
    names = {row[0] for row in LEAKS}
    for name in names:
        shared.call(api.realise, name)
    # Archives keep whole seconds.
    time.sleep(1.1)
    return {r.name: r for r in shared.audit(*names, settings={"jobs": 1}).results}


def test_each_cause_is_named(results):
    """One test, so that xdist's workers do not each build them all."""
    for name, file, causes, where in LEAKS:
        assert results[name].verdict == "mismatch", results[name]
        (found,) = (found for found in results[name].differences if found.file == file)
        assert any(
            finding.causes[: len(causes)] == causes and where in ", ".join(finding.where)
            for finding in found.findings
        ), found
        assert ("build-id" in found.causes) == (name == "leaks-build-id")
        sides = (Path(results[name].kept, side, file) for side in ("audited", "rebuilt"))
        assert len({side.read_bytes() for side in sides}) == 2
    renamed = [d.causes for d in results["leaks-random"].differences if d.file != "config"]
    assert [causes[0] for causes in renamed] == ["entry", "entry"]


def test_a_path_is_named_though_it_moved_in_a_table_of_strings():
    found = compare_raw(b"main.c\0/tmp/tmp.aBcDeFgHiJ\0", b"/tmp/tmp.kLmNoPqRsT\0main.c\0")
    assert [finding.causes for finding in found] == [("path",)]


def test_folders_process_ids_dates_and_bytecode_are_the_same_from_another_root(shared, tmp_path):
    (result,) = shared.audit("steady", same=["user", "host-name"]).results
    assert (result.verdict, result.differences) == ("match", [])
    assert not result.rebuilt.location.startswith(f"{shared.root}/el8")
    python = export_to(shared, tmp_path / "export", "steady") / "bin/python3"
    trace = output_of("sh", "-c", '"$0" -v -c "import steady" 2>&1', python)
    assert "code object from '" in trace and "__pycache__/steady.cpython-312.pyc'" in trace


def test_a_name_in_a_program_is_shown_and_each_cause_has_its_hint(store):
    script = (
        """echo "char *by = \\"built by $(whoami) on $(uname -n)\\";" | cc -xc -c - -o $out/by.o"""
    )
    store.recipe("signed", script, tools=["gcc"])
    text = store("audit", "signed", code=1).stdout
    assert "built by builder on" in text and "built by auditor on audit-host" in text
    assert "hint: Keep $USER" in text and "hint: Keep hostname" in text
