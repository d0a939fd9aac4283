"""What a user adds to or changes in our directories outlives every command."""

import os
import subprocess
import threading
from functools import partial

import pytest

from derivations.errors import Error
from store.export import write
from store.export.destination import taking_turn
from store.gc.choose_garbage import Limits
from store.gc.collect import collect
from store.publish.destination import Destination
from store.publish.plan import Wanted
from store.publish.publish_closures import publish
from store.publish.retire import Selection, retire
from tests.support.damage import replace_with_link, unlock
from tests.support.driver import Driver, opened
from tests.support.exports import export_to
from tests.support.killing import listing

LONG_AGO = (10**9, 10**9)


def plant(top, planted, skip=lambda folder: False):
    """Put a file with a text of its own into `top` and each directory below it."""
    for folder in [folder for folder, _, _ in os.walk(unlock(top)) if not skip(folder)]:
        with open(file := f"{folder}/notes.txt", "w") as stream:
            stream.write(text := f"mine, number {len(planted)}")
        os.utime(file, LONG_AGO)
        planted[file] = text


def test_a_users_files_outlive_every_command_that_deletes_or_replaces(new_store, tmp_path):
    store = Driver(new_store("shell").root, tmp_path / "local-cache", tmp_path)
    export, area, cache, key = (tmp_path / name for name in ("export", "area", "cache", "key"))
    store.recipe("app", "mkdir $out/share; echo $out >$out/share/site")
    store.recipe("edited", "echo made >$out/file")
    store.recipe("later", "echo later >$out/later")
    store("shell", "edited", "--", "true")
    edited = store.realise("edited", "--resume")
    store("keygen", key)
    store("export", "app", "--to", export)
    store("publish", "app", "--to", area, "--view", "now")
    store("push", "app", "--to", cache, "--key", key)
    store("run", "app", "--", "true")
    store("root", "add", "app")
    (store.cache / "downloads/locks").mkdir(parents=True, exist_ok=True)
    (store.cache / f"compile/{'0' * 32}/0/0").mkdir(parents=True)

    def is_passed_over(folder):
        """The build tools are shared with other tests, and a kept build is gc's to take."""
        parts = folder.removeprefix(f"{store.root}/").split("/")
        if parts[:2] == [".store", "views"] and len(parts) > 2:
            return not (store.root.joinpath(*parts[:3]) / "share/site").exists()
        is_tool = parts[0] != ".store" and len(parts) > 3 and parts[2] not in ("app", "edited")
        return is_tool or (parts[:2] == [".store", "kept"] and len(parts) > 3)

    planted = {}
    plant(store.root, planted, is_passed_over)
    for top in (store.cache, cache, export, area):
        plant(top, planted)
    assert f"{edited}/notes.txt" in planted and len(planted) > 100

    def find_all(after):
        rescued = {f.read_text() for f in store.root.glob(".store/kept/rescued/**/notes.txt")}
        lost = [f for f, text in planted.items() if not os.path.exists(f) and text not in rescued]
        assert not lost, after

    for *words, code in (
        ["export", "app", "--to", export, 2],
        ["publish", "app", "later", "--to", area, "--view", "now", 0],
        ["retire", "--from", area, "--keep", "1", 1],
        ["retire", "--from", area, "--all", 1],
        ["verify", area, "--repair", 1],
        ["push", "app", "--to", cache, "--key", key, "--repair", "--replace", 0],
        ["pull", "app", "--from", cache, "--trust", f"{key}.pub", 0],
        ["cache", "copy", cache, cache, "--trust", f"{key}.pub", 0],
        ["cache", "prune", cache, "--drop", "app", "--trust", f"{key}.pub", 0],
        ["audit", "app", 1],
        ["realise", "edited", "--clean", 0],
        ["root", "remove", "app", 0],
        ["gc", "--older-than", "0s", 0],
        ["verify", export, "--repair", 0],
        ["verify", "--repair", 0],
        ["export", "app", "--to", export, 0],
        ["gc", "--older-than", "0s", "--max-size", "0", 0],
    ):
        store(*words, code=code)
        find_all(words)
    assert not edited.exists() and not store.path("app").exists()


def append(file):
    file.chmod(0o644)
    with open(file, "a") as stream:
        stream.write("# mine\n")


CHANGES = {
    "share/text": partial(replace_with_link, text="/my/own"),
    "share/mine": lambda file: file.write_text("mine"),
    "my-folder": os.mkdir,
    "init.sh": append,
    "PATH/share/text": append,
    "PATH/etc/profile.d/init.sh": append,
    "PATH/.store/deps/mine": lambda file: file.symlink_to("/"),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_in_an_export_or_an_area_is_kept_and_named(empty_store, data, tmp_path, name):
    change, export = CHANGES[name], export_to(empty_store, tmp_path / "export", "data")
    with empty_store.context() as context:
        area = Destination(context, str(tmp_path / "area"))
        publish(area, Wanted([opened(data)], "now"))
        above = tmp_path / ("area" if name.startswith("PATH") else "area/views/now")
        name = name.replace("PATH", opened(data).path)
        for top in (export, above):
            change(top / name)
        before = listing(export), listing(area.directory)
        with pytest.raises(Error, match=f"holds {name}, which no export wrote"):
            export_to(empty_store, export, "data")
        with pytest.raises(Error, match=f"/{name} was added or changed"):
            retire(area, Selection(everything=True))
    assert (listing(export), listing(area.directory)) == before


def test_an_edited_installer_and_a_retargeted_view_stay(empty_store, data, tmp_path):
    with empty_store.context() as context:
        area = Destination(context, str(tmp_path / "area"))
        publish(area, Wanted([opened(data)], "now"))
        append(tmp_path / "area/install.sh")
        with pytest.raises(Error, match=r"install\.sh is there"):
            publish(area, Wanted([opened(data)], "next"))
        replace_with_link(link := tmp_path / "area/views/now", "/my/own")
        with pytest.raises(Error, match="views/now was added or changed"):
            retire(area, Selection(everything=True))
        link.unlink()
        retire(area, Selection(everything=True))
    assert (tmp_path / "area/install.sh").read_text().endswith("# mine\n")


def test_copies_that_lost_their_times_are_still_ours(empty_store, data, tmp_path):
    export_to(empty_store, tmp_path / "export", "data")
    for source, target in ((tmp_path / "export", "copy"), (empty_store.root, "store")):
        subprocess.run(["cp", "-r", source, tmp_path / target], check=True)
    export_to(empty_store, tmp_path / "copy", "data")
    with empty_store.context(root=str(tmp_path / "store")) as context:
        assert "path" in {removal.kind for removal in collect(context, Limits(0)).removed}


def test_gc_names_a_path_that_someone_wrote_into(empty_store, data):
    (unlock(data) / "share/mine").write_text("mine")
    assert f"kept {data}: share/mine was added" in empty_store("gc", "--older-than", "0s").stdout


def test_an_archive_replaces_only_an_archive_of_ours(empty_store, data, tmp_path):
    for _ in range(2):
        export_to(empty_store, tmp_path / "ours.tar.zst", "data")
    subprocess.run(["tar", "-caf", tmp_path / "mine.tar.zst", "-C", tmp_path, "data"], check=True)
    with pytest.raises(Error, match="a file which no export wrote"):
        export_to(empty_store, tmp_path / "mine.tar.zst", "data")


def test_of_two_exports_to_one_folder_one_waits(empty_store, data, tmp_path):
    to, waits = export_to(empty_store, tmp_path / "out/export", "data"), threading.Event()
    with empty_store.context() as first, empty_store.context() as second:
        second.reporter.update = lambda *_: waits.set()
        done = []
        other = threading.Thread(
            target=lambda: done.append(write.export(second, [opened(data)], str(to)))
        )
        with taking_turn(first, str(to)):
            # As the first leaves it for a moment.
            (to / ".store").rename(to / "half")
            other.start()
            assert waits.wait(60)
            (to / "half").rename(to / ".store")
        other.join()
    assert done and os.listdir(to.parent) == ["export"]


def test_a_second_edited_build_does_not_replace_the_first(store):
    store.recipe("twice-edited", "false")
    for name in ("first", "second"):
        store("shell", "twice-edited", "--", "touch", f"/build/{name}")
        store("realise", "twice-edited", code=1)
    kept = store.root.glob(".store/kept/*/twice-edited@*/build/*")
    assert {"first", "second"} <= {file.name for file in kept}
