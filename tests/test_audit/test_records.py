"""Generated trees are checked against their records, and never against today's templates."""

import pytest

from store.api import Request
from store.base import templates
from store.export.write import export
from store.publish.destination import Destination
from store.publish.plan import Wanted
from store.publish.publish_closures import publish
from store.verify.find_damage import verify
from store.verify.repair import repair
from tests.support.damage import overwrite, unlock
from tests.support.trees import run_environment
from tests.test_formats.frozen import thaw
from tests.test_formats.machine import fixture_file


def damage(store, *names):
    with store.context() as context:
        found = verify(context, Request(list(map(str, names)))).damage
    return {f"{d.path}/{d.file}" for d in found}


@pytest.fixture
def trees(new_store, tmp_path):
    store = new_store("shell")
    store.recipe("app", "echo app >$out/word", toml='[environment]\nWORD = "$prefix/word"')
    path = store.realise("app")
    with store.context() as context:
        roots = [context.store.acquire(str(path.relative_to(store.root)))]
        run_environment(context.store, roots, {})
        export(context, roots, f"{tmp_path}/export")
        publish(Destination(context, f"{tmp_path}/area"), Wanted(roots, "now"))
    return store, path


def test_a_comment_in_every_template_damages_nothing(trees, tmp_path, monkeypatch):
    store, _ = trees
    old = [thaw(fixture_file(1, n), tmp_path / f"old-{n}") for n in ("store", "export", "area")]
    filled = templates._filled
    monkeypatch.setattr(templates, "_filled", lambda *given: filled(*given) + b"# A comment.\n")
    assert templates.render("views", "find-host-library.sh").endswith(b"# A comment.\n")
    assert not damage(store) | damage(store, tmp_path / "export", tmp_path / "area", *old)


def test_a_changed_byte_in_a_generated_file_is_found(trees, tmp_path):
    store, path = trees
    relative = path.relative_to(store.root)
    files = [
        path / ".store/launch",
        *store.root.glob(".store/views/*/.store/launch"),
        *store.root.glob(".store/views/*/top/.store/launch"),
        *(tmp_path / tree / relative / "etc/profile.d/init.sh" for tree in ("export", "area")),
        tmp_path / "export/init.sh",
    ]
    assert len(files) == 6
    for file in files:
        overwrite(file, b"X" + file.read_bytes()[1:])
    found = damage(store) | damage(store, tmp_path / "export", tmp_path / "area")
    assert found == set(map(str, files))


def test_a_lost_record_is_damage_and_is_repaired(trees):
    store, path = trees
    (unlock(path) / ".store/generated.msgpack").unlink()
    assert damage(store, "app") == {f"{path}/"}
    with store.context() as context:
        assert not repair(context, Request(["app"])).damage
