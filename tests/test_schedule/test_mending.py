"""`store shell` and `--resume`."""

import os
import pty
import subprocess

import pytest

from store import api
from store.cache.format.signing_keys import generate_key
from store.errors import StoreError
from tests.support.driver import COMMAND, opened

SCRIPT = """
    [ -e slow-part ] || echo once >slow-part
    echo try >>tries
    cp slow-part tries data mended $out
"""
PATCH = "--- a/data\n+++ b/data\n@@ -1 +1 @@\n-old\n+patched\n"


def broken(store, name):
    folder = store.recipe(name, SCRIPT, files={"data": "old\n"}, toml='patches = ["p.patch"]')
    (folder / "p.patch").write_text(PATCH)


def touched(path):
    return opened(path).manifest.provenance.touched


def test_a_failed_build_is_mended_in_a_shell_and_goes_on_as_touched(store):
    broken(store, "mended")
    store("realise", "mended", code=1)
    assert store("shell", "mended", "--", "cat", "tries").stdout == "try\n"
    store("shell", "mended", "--", "sh", "-c", "echo by hand >mended; exit 7", code=7)
    assert "marked as touched" in store("realise", "mended", "--resume").stderr
    path = store.path("mended")
    texts = [(path / name).read_text() for name in ("tries", "mended", "data")]
    assert texts == ["try\ntry\n", "by hand\n", "patched\n"]
    assert touched(path)

    store.recipe("on-mended", "cp $MENDED_ROOT/mended $out", tools=["mended"])
    assert touched(store.realise("on-mended"))
    # The same build under another id is not given the touched result.
    with open(store.recipes / "mended/recipe.toml", "a") as recipe:
        recipe.write("\n[check]\nscript = 'true'")
    store("realise", "mended", code=1)


def test_a_fresh_shell_has_the_patched_sources_and_a_terminal_of_its_own(store):
    broken(store, "entered")
    ours, theirs = pty.openpty()
    process = store.start(
        "shell", "entered", stdin=theirs, stdout=theirs, stderr=subprocess.DEVNULL
    )
    shown = b""
    while b"[entered]" not in shown:
        shown += os.read(ours, 4096)
    os.write(ours, b'[[ $- == *m* ]] && echo "$(cat data)-$USER"; exit 3\n')
    while b"\nexit" not in shown:
        shown += os.read(ours, 4096)
    assert process.wait() == 3 and b"patched-builder" in shown
    os.close(ours)
    os.close(theirs)


def test_a_plain_build_ignores_edits_and_does_not_lose_them(store):
    broken(store, "edited")
    store("shell", "edited", "--", "touch", "mended")
    said = store("realise", "edited", code=1).stderr
    aside = said.partition("may hold your edits is now ")[2].partition("\n")[0]
    assert os.path.exists(f"{aside}/src/mended")


def test_a_resume_that_fails_again_keeps_what_was_put_into_out_by_hand(store):
    broken(store, "refilled")
    store("realise", "refilled", code=1)
    assert "put in $out" not in store("realise", "refilled", "--resume", code=1).stderr
    store("shell", "refilled", "--", "sh", "-c", "echo by hand >$out/notes")
    said = store("realise", "refilled", "--resume", code=1).stderr
    aside = said.partition("what you put in $out is now in ")[2].partition("\n")[0]
    with open(f"{aside}/notes") as notes:
        assert notes.read() == "by hand\n"


def test_changed_sources_are_not_resumed_and_success_drops_the_kept_folder(store):
    broken(store, "changed")
    store("realise", "changed", code=1)
    (store.recipes / "changed/src/mended").touch()
    assert "starts afresh" in store("realise", "changed", "--resume").stderr
    assert not touched(store.path("changed"))
    assert not list(store.root.glob(".store/kept/*/changed"))


def test_locked_folders_are_cleaned_up_and_no_mode_changes_through_a_link(store, tmp_path):
    (outside := tmp_path / "outside").mkdir(0o500)
    script = f"""
        mkdir -p a/b/c; touch a/b/c/f; ln -s {outside} a/link; chmod 0 a/b; chmod 555 a . ..
        touch $out/x
    """
    # root would walk through any mode.
    user = ["bwrap", "--unshare-user", "--uid", "1000", "--dev-bind", "/", "/"]
    for end, code in (("exit 1", 1), ("exit 2", 1), ("", 0)):
        store.recipe("locked", f"{script}\n{end}")
        command = [*user, *COMMAND, "realise", "locked"]
        done = subprocess.run(command, env=store.environment(), capture_output=True, text=True)
        assert done.returncode == code and "denied" not in done.stderr, done.stderr
    assert not [*store.root.glob(".store/kept/*/locked"), *store.root.glob(".store/work/**/a/link")]
    assert outside.stat().st_mode & 0o777 == 0o500


def realise(store, name, **building):
    with store.context() as context:
        return api.realise(context, api.Request([name]), **building)[0]


def late_failure(store, name, toml):
    """Fails after its script, which never gives the same bytes twice. Returns those bytes."""
    script = "date +%s%N | tee $out/stamp; cp data $out; mkfifo $out/pipe"
    store.recipe(name, script, files={"data": "old"}, toml=toml)
    with pytest.raises(StoreError) as caught:
        realise(store, name)
    assert f"{store.recipes} --resume` seals and checks it again" in caught.value.hint
    (kept,) = store.root.glob(f".store/kept/*/{name}")
    store.recipe(name, script, files={"data": "old"}, toml=f"{SEALS}\ncheck.script = 'true'")
    return (kept / "out/stamp").read_text()


SEALS = "seal.remove = ['pipe']"


@pytest.mark.parametrize(
    ("name", "toml"), [("unsealed", ""), ("unchecked", f"{SEALS}\ncheck.script = 'false'")]
)
def test_after_a_late_failure_the_script_does_not_run_again(store, name, toml):
    stamp = late_failure(store, name, toml)
    store("shell", name, "--", "ls")
    path = realise(store, name, resume=True)
    assert (store.root / path.path / "stamp").read_text() == stamp
    assert store("log", name).stdout == stamp
    provenance = path.manifest.provenance
    assert not provenance.touched
    assert set(provenance.phases) == {"stage", "script", "seal", "check"}


@pytest.mark.parametrize(
    ("name", "file", "same_run"), [("out-edit", "$out/data", True), ("src-edit", "data", False)]
)
def test_an_edit_after_a_late_failure_is_taken_and_marked(store, name, file, same_run):
    stamp = late_failure(store, name, "")
    store("shell", name, "--", "sh", "-c", f"printf new >{file}")
    path = store.root / realise(store, name, resume=True).path
    assert (path / "data").read_text() == "new" and touched(path)
    assert ((path / "stamp").read_text() == stamp) == same_run


def test_a_touched_result_is_not_pushed_until_it_is_built_clean(store, tmp_path):
    store.recipe("handmade", "cp data $out", files={"data": "old"})
    store.recipe("on-handmade", "cp /usr/data $out/copy", requires=["handmade"])
    store("shell", "handmade", "--", "sh", "-c", "echo new >data")
    path = store.realise("on-handmade", "--resume")
    assert (path / "copy").read_text() == "new\n"
    generate_key(key := f"{tmp_path}/key")
    push = ["push", "on-handmade", "--to", tmp_path / "cache", "--key", key]
    assert "touched by hand" in store(*push, code=1).stderr
    assert store.realise("on-handmade", "--clean") == path
    assert (path / "copy").read_text() == "old"
    store(*push)
