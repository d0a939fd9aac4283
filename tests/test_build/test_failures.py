"""Each failure gives a clear error and leaves no half path."""

import pytest

from tests.support.driver import write_files


def refused(store, name, code=1):
    done = store("realise", name, code=code)
    assert done.stdout == ""
    assert "error: " in done.stderr and "hint: " in done.stderr
    assert not list(store.root.glob(f"*/*/{name}/*"))
    return done.stderr


def test_a_bad_recipe_a_cycle_and_an_unknown_name(empty_store):
    write_files(empty_store.recipes, {"bad.toml": 'name = "bad"\nversion = 1.0'})
    empty_store.recipe("hen", requires=["egg"])
    empty_store.recipe("egg", requires=["hen"])
    assert "bad.toml:2" in refused(empty_store, "bad", code=2)
    assert "hen -> egg -> hen" in refused(empty_store, "hen", code=2)
    assert "did you mean py3-torch-rocm" in refused(empty_store, "py3-torch-rcom", code=2)


def test_a_wrong_checksum(store, web):
    web.files["/a.tar"] = b"other bytes"
    toml = f'source = [{{ url = "{web.url}/a.tar", sha256 = "{"0" * 64}" }}]'
    store.recipe("mismatched", "true", toml=toml)
    message = refused(store, "mismatched")
    assert "0" * 64 in message and "its SHA-256 is" in message and "recipe.toml" in message


def test_a_failed_build_shows_its_last_words_and_keeps_its_log(store):
    store.recipe("failing", "touch $out/half; echo the real cause; false | true; echo never")
    message = refused(store, "failing")
    assert "the real cause" in message and "the whole log is" in message
    assert store("log", "failing").stdout == "the real cause\n"


def test_a_patch_applies_or_is_named(store):
    patch = "--- a/text\n+++ b/text\n@@ -1 +1 @@\n-old\n+new\n"
    write_files(store.recipes, {"patched/fix.patch": patch})
    store.recipe(
        "patched", "cp text $out", files={"text": "other\n"}, toml='patches = ["fix.patch"]'
    )
    assert "fix.patch does not apply" in refused(store, "patched")
    write_files(store.recipes, {"patched/src/text": "old\n"})
    assert (store.realise("patched") / "text").read_text() == "new\n"


def test_a_torch_that_skipped_its_python_part_fails(store):
    outputs = store.json("show", "py3-torch-rocm")["derivation"]["check"]["outputs"]
    script = "mkdir -p $out/$site_packages/torch; touch $out/lib/libtorch_hip.so"
    store.recipe("stand-in-torch", script, toml=f"check.outputs = {outputs}")
    message = refused(store, "stand-in-torch")
    assert "torch/_C*.so" in message and "torch/version.py" in message


def test_a_check_runs_at_a_random_path_without_the_builds_tools(store):
    script = "echo $out; test $(cat $out/where) = $out; if command -v make; then exit 1; fi"
    check = f'check.script = """\n{script}\n%s"""'
    places = set()
    for ending in ("false", "touch $out/new"):
        store.recipe("checked", "echo $out >$out/where", tools=["make"], toml=check % ending)
        assert "the check of checked" in refused(store, "checked")
        places.add(store("log", "checked").stdout.split("/el8")[0])
    assert len(places) == 2
    store.recipe("checked", "echo $out >$out/where", tools=["make"], toml=check % "")
    assert store.realise("checked").is_dir()


def test_a_check_leaves_no_trace_in_the_output(store):
    script = "mkdir $out/share; echo $out >$out/share/where; echo same >$out/share/plain"
    # /usr has the file as it was sealed, and $out has it relocated.
    check = "check.script = 'grep ^/store/pkg/ /usr/share/where; grep -x $out $out/share/where'"
    # The check comes first, so that the pool cannot supply the sealed file.
    store.recipe("traceless", script, toml=check)
    checked = store.realise("traceless")
    assert (checked / "share/where").read_text() == f"{checked}\n"
    store("verify")
    store.recipe("traceless", f"{script}; true")
    unchecked = store.realise("traceless")
    listings = {(path / ".store/tree.msgpack").read_bytes() for path in (checked, unchecked)}
    assert checked != unchecked and len(listings) == 1
    assert (unchecked / "share/where").read_text() == f"{unchecked}\n"


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("mkfifo $out/pipe", "pipe is neither a file"),
        ("mkdir $out/.store", ".store is kept for generated files"),
        ("ln -s nowhere $out/dangling", "dangling -> nowhere"),
        ("ln -s /etc/passwd $out/outside", "outside -> /etc/passwd"),
        ("echo $MAKE_ROOT >$out/note", "note holds the prefix of make"),
    ],
)
def test_output_that_cannot_be_sealed(store, script, words):
    store.recipe("unsealable", script, tools=["make"])
    assert words in refused(store, "unsealable")
