"""What an audit builds, what it compares with, and what it decides."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

from derivations.errors import Error
from store import api
from store.audit import audit as auditing
from store.base.disk import remove_tree
from store.build.add_directory import add_tree
from store.cache.format.signing_keys import generate_key
from tests.support.driver import write_files
from tests.support.exports import export_to

RANDOM = "echo $SRANDOM$SRANDOM >$out/value"


@pytest.fixture
def here(new_auditor):
    store = new_auditor()
    store.recipe("lib", 'echo "at $out" >$out/site')
    store.recipe("app", "echo app >$out/app", requires=["lib"])
    return store


def verdicts(audit):
    return {result.name: result.verdict for result in audit.results}


def test_neither_a_twin_nor_a_cache_nor_an_area_stands_in_for_the_build(here, new_auditor, cache):
    here.recipe("dice", RANDOM)
    first = here.made("dice")
    here.recipe("dice", RANDOM, toml='check.outputs = ["value"]')
    assert (here.made("dice") / "value").read_text() == (first / "value").read_text()
    here.call(api.push, "dice", **cache[0])
    settings = cache[1] | {"references": (str(here.root),)}
    assert here.audit("dice", settings=cache[1]).verdict == "mismatch"
    assert new_auditor().audit("dice", settings=settings).verdict == "mismatch"


def test_the_compile_cache_is_its_own_and_lasts_only_through_an_interruption(
    shared, tmp_path, monkeypatch
):
    store = type(shared)(shared.root, shared.cache, tmp_path)
    script = "echo 'int audited;' >a.c; gcc -c a.c; ccache --print-stats | grep _hit >$out/hits"
    store.recipe("counts-hits", f"ccache -z; {script}", tools=["gcc"])
    store.made("counts-hits")
    for _ in range(2):
        assert store.audit("counts-hits").verdict == "match"

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(auditing, "files_of", interrupt)
        store.audit("counts-hits")
    (rebuilt,) = store.root.glob(".store/kept/audits/*/*/*/counts-hits")
    remove_tree(str(rebuilt))
    (found,) = store.audit("counts-hits").results[0].differences
    assert (found.findings[0].audited, found.findings[0].rebuilt) == ("0", "1")
    assert store.audit("counts-hits").verdict == "match"


def test_a_stopped_audit_suggests_no_command_that_would_look_in_the_wrong_root(here):
    here.recipe("stalls", "touch $out/begun; [ $JOBS = 2 ] || sleep 600")
    here.made("stalls", jobs=2)
    kept = here.root / ".store/kept/audits"
    with here.start("audit", "stalls", "-j1") as audit:
        while audit.poll() is None and not any("begun" in files for *_, files in os.walk(kept)):
            time.sleep(0.05)
        audit.terminate()
        said = audit.communicate()[1]
    assert "run again to continue" in said
    assert "store shell" not in said and "--resume" not in said


def test_a_closure_blames_the_path_that_differs_and_no_dependant(here):
    here.recipe("dice", RANDOM)
    here.recipe("copy", "cp $DICE_ROOT/value $out/copy", requires=["dice", "lib"])
    here.recipe("all", requires=["copy"])
    done = here.audit("all", closure=True)
    assert verdicts(done) == {"dice": "mismatch", "lib": "match", "copy": "match", "all": "match"}
    assert done.summary == "1 differing; 2 reproduced; 1 gathered, with nothing to build"
    assert [str(kept) for kept in here.root.glob(".store/kept/audits/*")] == [done.results[0].kept]


def test_an_import_is_called_one(shared):
    (result,) = shared.audit("ninja").results
    assert (result.verdict, result.outcome) == ("match", "imported, not built from source")


def test_a_cache_or_a_tree_is_audited_from_another_store(here, new_auditor, cache, tmp_path):
    here.recipe("dice", RANDOM, requires=["app"])
    here.recipe("copy", "cp $DICE_ROOT/value $out/copy", requires=["dice"])
    tree = export_to(here, tmp_path / "tree", "copy")
    here.call(api.push, "copy", **cache[0])
    there = new_auditor()
    expected = {"lib": "match", "app": "match", "dice": "mismatch", "copy": "inconclusive"}
    for against in (cache[0]["to"], str(tree)):
        done = there.audit("copy", against=against, closure=True, settings=cache[1])
        # The export's own view has a result too.
        assert verdicts(done) == expected | ({"tree": "match"} if against == str(tree) else {})
        assert "built against other content of dice" in done.results[3].reason
        theirs = Path(done.results[2].kept, "audited/value").read_text()
        assert theirs == (here.made("dice") / "value").read_text()
    assert not list(there.root.glob("el8*/*/lib"))

    here("publish", "app", "--to", tmp_path / "area")
    assert there.audit("lib", against=str(tmp_path / "area")).verdict == "match"

    (site,) = tree.glob("el8*/*/lib/*/site")
    site.unlink()
    site.write_text("edited")
    (result,) = here.audit(site.parent).results
    assert (result.verdict, result.differences[0].causes) == ("mismatch", ["damage"])
    there.recipe("unpublished", "true")
    assert "is not in" in there.audit("unpublished", against=str(tree)).results[0].reason


def test_provenance_is_audited_with_one_build_and_none_of_the_files(here, new_auditor, tmp_path):
    here.recipe("dice", RANDOM, requires=["app"])
    here.recipe("copy", "cp $DICE_ROOT/value $out/copy", requires=["dice"])
    here.recipe("unlisted", "true")
    here.made("copy")
    (file := tmp_path / "made.jsonl").write_text(here("provenance", "copy", "--closure").stdout)
    there = new_auditor()
    done = there.audit("copy", "unlisted", against=str(file), closure=True)
    expected = {"lib": "match", "app": "match", "dice": "mismatch", "copy": "inconclusive"}
    assert verdicts(done) == expected | {"unlisted": "inconclusive"}
    results = {result.name: result for result in done.results}
    assert "built against other content of dice" in results["copy"].reason
    assert f"is not in {file}" in results["unlisted"].reason
    assert not list(there.root.glob("el8*/*/lib"))
    page = tmp_path / "page.html"
    said = there("audit", "dice", "--against", file, "--html", page, code=1).stdout
    for report in (said, page.read_text()):
        assert f"not {results['dice'].audited.content}" in report

    indented = json.dumps(json.loads(here("provenance", "lib").stdout), indent=2)
    file.write_text(indented, encoding="utf-8-sig", newline="\r\n")
    assert there.audit("lib", against=str(file)).verdict == "match"


def test_what_is_not_provenance_is_refused_before_any_build(here, tmp_path):
    here.made("lib")
    sound, file = here("provenance", "lib").stdout, tmp_path / "made.jsonl"
    content = json.loads(sound)["subject"][0]["digest"]["storeContent"]
    for text, cause in {
        "": "gives no store path's content",
        sound[:-9]: "can't be read as provenance",
        sound.replace(content, "<b>"): "storeContent",
        sound + sound.replace(content, "0" * 64): "gives two contents",
        sound + " " * (64 << 20): "more than 64 MiB",
    }.items():
        file.write_text(text)
        with pytest.raises(Error, match=f"{file}.*{cause}"):
            here.audit("lib", against=str(file))
    file.write_text(sound)
    with pytest.raises(Error, match="need the files"):
        here.audit("lib", against=str(file), sign=True)
    assert not (here.root / ".store/kept/audits").exists()


def test_what_cannot_be_built_again_is_inconclusive(here, tmp_path):
    with here.context() as context:
        added = add_tree(context, str(write_files(tmp_path / "t", {"a": ""})), "data", "1")
    here.recipe("fussy", "[ $JOBS = 2 ] || { echo error: too few; exit 1; }")
    here.made("fussy", jobs=2)
    old = here.made("app")
    here.recipe("app", "echo changed >$out/app")
    done = here.audit(added.location, old, "fussy", settings={"jobs": 1})
    reasons = {r.name: r.reason for r in done.results if r.verdict == "inconclusive"}
    assert "has no recipe" in reasons["data"]
    assert "no longer give this id" in reasons["app"]
    assert "too few" in reasons["fussy"]
    assert "store shell" not in reasons["fussy"]
    assert here("audit", "data", code=3).stdout.endswith("inconclusive: 1 undecided\n")


def test_a_store_path_is_built_with_the_options_that_it_had(here):
    here.recipe("tuned", "echo $OPTION_GPUS >$out/gpus", toml='options.gpus = ["a"]')
    path = here.realise("tuned", "--set", "tuned.gpus=b,c")
    assert here("audit", path).stdout.endswith("match: 1 reproduced\n")


def test_signed_verdicts_let_a_store_that_requires_them_pull(here, new_auditor, cache):
    push, settings = cache
    here.recipe("dice", RANDOM)
    for name in ("app", "dice"):
        here.made(name)
        here.call(api.push, name, **push)
    generate_key(key := f"{push['key']}-of-auditor")
    strict = settings | {"required_audits": 1}
    strict["trusted_keys"] += (f"{key}.pub",)
    there = new_auditor()
    with pytest.raises(Error, match="by 0 of the 1"):
        there.call(api.pull, "app", settings=strict)
    options = {"against": push["to"], "closure": True, "sign": True, **push, "key": key}
    done = here.audit("app", "dice", settings=strict, **options)
    assert all(result.signed for result in done.results)
    assert len(there.call(api.pull, "app", settings=strict).moved) == 2
    with pytest.raises(Error, match="got other bytes"):
        there.call(api.pull, "dice", settings=strict)


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (["--sign"], "no key to sign with"),
        (["--against", "nowhere"], "neither a directory nor"),
        (["--html", "/nowhere/audit.html"], "cannot write"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_built(empty_store, words, problem):
    assert problem in empty_store("audit", "make", *words, code=2).stderr
    assert not list(empty_store.root.glob("el8*"))


def test_deep_does_without_diffoscope(here, monkeypatch, tmp_path):
    here.recipe("dice", RANDOM)
    os.symlink(shutil.which("bwrap"), tmp_path / "bwrap")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "--deep needs diffoscope" in here("audit", "dice", "--deep", code=1).stderr
