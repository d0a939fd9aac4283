"""An audit varies what a build should not depend on, and needs only a cache and a key."""

import hashlib
import json

import msgspec
import pytest

from store import api
from store.build.options import VARIATIONS
from store.cache.transfer import recipes_for_auditors
from tests.support.driver import Driver, write_files

EMBEDS = {
    "date": "date -u +%F",
    "time-zone": "date -d @$SOURCE_DATE_EPOCH +%R",
    "locale": "printf 'é' | wc -m",
    "user": "id -un",
    "host-name": "uname -n",
    "jobs": "echo $JOBS",
    "kernel": "uname -sr",
    "processor": "grep -m1 'model name' /proc/cpuinfo",
    "file-order": "ls -U /usr/bin",
}
PATCH = "--- a/text\n+++ b/text\n@@ -1 +1 @@\n-old\n+new\n"


@pytest.mark.parametrize("tools", [[], ["gcc"]], ids=["shell", "compiler"])
def test_each_variation_shows_in_a_build_that_embeds_it(shared, tmp_path, tools):
    store = type(shared)(shared.root, shared.cache, tmp_path)
    embeds = dict(EMBEDS)
    if tools:
        # A program other than `date`, which has a wrapper.
        embeds["date"] = "TZ=UTC printf '%(%F)T'"
    script = "\n".join(f"{command} >$out/{name}" for name, command in embeds.items())
    store.recipe(name := f"embeds-{len(tools)}", script, tools=tools)
    (result,) = store.audit(name).results
    expected = [item for item in VARIATIONS if tools or item != "file-order"]
    assert list(result.varied) == expected
    assert {found.file for found in result.differences} == set(expected)
    causes = {found.file: found.causes for found in result.differences}
    assert all(causes[name] == [name] for name in ("user", "host-name", "kernel", "processor"))
    if not tools:
        said = store("audit", name, "-j2", "--same", "date,jobs", "--same", "user", code=1).stdout
        assert "varied: time-zone, locale, host-name, kernel, processor\n" in said
        (result,) = store.audit(name, same=["all"]).results
        assert (result.verdict, result.varied) == ("match", ())


@pytest.fixture
def pushed(new_auditor, cache, tmp_path):
    """`app` has a download, a local source, a patch and a check, and is built with `tool`."""
    builder, data = new_auditor(), tmp_path.name.encode()
    upstream = write_files(tmp_path / "upstream", {"extra.txt": data}) / "extra.txt"
    toml = f"""
        patches = ["fix.patch"]
        check = {{ script = "sh test.sh", files = ["test.sh"] }}
        [[source]]
        url = "{upstream.as_uri()}"
        sha256 = "{hashlib.sha256(data).hexdigest()}"
    """
    builder.recipe("tool", "echo tool >$out/word")
    script = "cat $TOOL_ROOT/word extra.txt text d/link >$out/all"
    folder = builder.recipe(
        "app", script, files={"text": "old\n", "d/a": ""}, toml=toml, tools=["tool"]
    )
    write_files(folder, {"fix.patch": PATCH.encode(), "test.sh": "true"})
    (folder / "src/d/link").symlink_to("../text")
    builder.made("app")
    return builder, upstream


def test_an_empty_store_audits_with_only_a_cache_and_a_key(pushed, cache, tmp_path):
    (builder, upstream), (push, _) = pushed, cache
    (nowhere := tmp_path / "auditor").mkdir()
    auditor = Driver(nowhere / "store", nowhere / "downloads", nowhere)
    auditor.settings.write_text(f'registries.conda = ["{nowhere.as_uri()}"]')
    audit = ["audit", "app", "--against", push["to"], "--trust", f"{push['key']}.pub"]
    builder.call(api.push, "app", **push)
    assert "push --sources" in auditor(*audit, code=3).stdout
    builder.call(api.push, "app", **push, sources=True)
    upstream.unlink()
    builder("cache", "prune", push["to"], "--keep", "1", *audit[-2:])
    (result,) = auditor.json(*audit, "--sign", "--to", push["to"], "--key", push["key"])["results"]
    assert (result["verdict"], result["method"]) == ("match", "built")
    assert result["audited"]["content"] == builder.content("app")
    (verdict,) = (tmp_path / "binaries").glob("verdicts/**/*.json")
    assert json.loads(verdict.read_text())["body"]["varied"] == result["varied"] != []


def test_a_cache_cannot_give_other_inputs_than_the_id_names(
    pushed, new_auditor, cache, monkeypatch
):
    builder, (push, settings) = pushed[0], cache
    honest = recipes_for_auditors._blobs

    def swapped(step):
        patches = step.check_files if step.patches else ()
        return honest(msgspec.structs.replace(step, patches=patches))

    monkeypatch.setattr(recipes_for_auditors, "_blobs", swapped)
    builder.call(api.push, "app", **push, sources=True)
    settings |= {"recipes": (), "pull_from": ()}
    (result,) = new_auditor().audit("app", against=push["to"], settings=settings).results
    assert result.verdict == "inconclusive"
    assert "fix.patch is not the input that its derivation names" in result.reason
