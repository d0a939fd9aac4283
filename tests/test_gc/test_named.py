"""`store gc NAME` removes that path alone, or says what holds it."""

from store import api


def test_a_named_path_goes_unless_something_holds_it(new_store):
    store = new_store("shell")
    store.recipe("low", "echo low >$out/low")
    store.recipe("top", requires=["low"])
    store.recipe("other", requires=["low"])
    with store.context() as context:
        api.realise(context, api.Request(["top", "other"]))
        api.add_roots(context, api.Request(["top"]), "production")
        said = store("gc", "low", "other", code=1).stderr
    for holder in ("the root production keeps it", "external/top/", "a running command"):
        assert holder in said
    low, top, other = store("path", "low", "top", "other").stdout.split()
    assert f"would remove {other}" in store("gc", other, "--dry-run").stdout
    with store.context() as context:
        api.remove_roots(context, ["production"])
    removed = store.json("gc", "other", "top", low)["removed"]
    assert {item["path"] for item in removed if item["kind"] == "path"} == {low, top, other}
    assert "is not in the store" in store("gc", "low", code=2).stderr
    assert store.path("shell").exists()
