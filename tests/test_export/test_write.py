"""Where an export may be written, archives, and the store's safety."""

import os
import shutil
import subprocess

import pytest

from derivations.errors import Error
from store.export.destination import staging
from store.objects.generated_trees import read_tree_record
from tests.support.driver import output_of
from tests.support.exports import export_to


@pytest.fixture
def greeter(store):
    store.recipe("unmentioned", "mkdir $out/share; echo kept >$out/share/unmentioned")
    script = "install -Dt $out/bin greet; mkdir $out/share; echo $out >$out/share/home"
    files = {"greet": "#!/bin/sh\necho hello"}
    store.recipe("greeter", script, files=files, requires=["unmentioned"])
    return store


def test_the_command_writes_the_promised_layout(greeter, tmp_path):
    tree = tmp_path / "new/tree"
    done = greeter("export", "greeter", "--to", tree)
    assert done.stdout == f"{tree}\n" and "bin/store-relocate" in done.stderr
    assert {"bin", "lib", "init.sh", "init.csh", "el8_amd64_gcc13"} <= set(os.listdir(tree))
    assert output_of(tree / "bin/greet") == "hello"
    assert (tree / "share/unmentioned").read_text() == "kept\n"
    record = read_tree_record(str(tree))
    assert [path.split("/")[2] for path in record.locations] == ["unmentioned", "greeter"]
    assert all(os.path.lexists(tree / name) for name in record.tree)


def test_an_archive_is_the_same_from_any_store_and_works_after_tar(greeter, new_store, tmp_path):
    first = export_to(greeter, tmp_path / "first.tar.zst", "greeter")
    other = new_store("shell")
    umask = os.umask(0o077)
    try:
        second = export_to(other, tmp_path / "elsewhere/second.tar.zst", "greeter")
    finally:
        os.umask(umask)
    assert first.read_bytes() == second.read_bytes()
    (tree := tmp_path / "unpacked").mkdir()
    subprocess.run(["tar", "-xf", first, "-C", tree], check=True)
    assert output_of(tree / "bin/greet") == "hello"
    output_of(tree / "bin/store-relocate")
    assert (tree / "share/home").read_text().startswith(f"{tree}/el8")


def test_an_edit_in_an_export_leaves_the_store_alone_or_is_noticed(greeter, new_store, tmp_path):
    store = new_store("shell")
    stored = store.realise("greeter") / "bin/greet"

    def edit(tree):
        (file := tree / stored.relative_to(store.root)).chmod(0o755)
        file.write_text("edited")

    edit(export_to(store, tmp_path / "copied", "greeter"))
    assert output_of(stored) == "hello"
    edit(export_to(store, tmp_path / "linked", "greeter", link=True))
    with pytest.raises(Error, match="bin/greet is damaged"):
        export_to(store, tmp_path / "next", "greeter")
    assert not (tmp_path / "next").exists()


def test_an_earlier_export_gives_way_unless_someone_worked_in_it(greeter, tmp_path):
    tree = export_to(greeter, tmp_path / "tree", "greeter")
    export_to(greeter, tree, "unmentioned")
    assert not (tree / "bin/greet").exists()
    held = greeter.path("unmentioned").relative_to(greeter.root)
    for name, make in (
        ("notes", lambda p: p.write_text("x")),
        ("mine", lambda p: p.symlink_to("/")),
        ("copy", lambda p: shutil.copy2(tree / "init.sh", p)),
        ("my.pyc", lambda p: p.write_text("x")),
        (f"{held}/copy", lambda p: shutil.copy2(tree / "init.sh", p)),
        (f"{held}/mine", lambda p: p.symlink_to("/")),
    ):
        make(tree / name)
        with pytest.raises(Error, match=f"holds {name}, which no export wrote"):
            export_to(greeter, tree, "greeter")
        (tree / name).unlink()


@pytest.mark.parametrize(
    ("to", "prefix", "message"),
    [
        ("full", "", "holds mine"),
        ("full/mine", "", "is not a directory"),
        ("full/mine/below", "", "is not a directory"),
        ("x.tar.gz", "", "cannot write"),
        ("a:b", "", "no search path can hold"),
        ("fine", "relative", "is not absolute"),
    ],
)
def test_bad_destinations(greeter, tmp_path, to, prefix, message):
    (tmp_path / "full").mkdir()
    (tmp_path / "full/mine").write_text("mine")
    with pytest.raises(Error, match=message):
        export_to(greeter, tmp_path / to, "greeter", prefix=prefix)
    assert (tmp_path / "full/mine").read_text() == "mine"


def test_the_store_is_no_destination(greeter):
    with pytest.raises(Error, match="lies in the store"):
        export_to(greeter, greeter.root / "export", "greeter")


def test_the_working_directory_is_filled_and_not_replaced(greeter, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    for name in ("unmentioned", "greeter"):
        export_to(greeter, ".", name)
    assert output_of("bin/greet") == "hello"


def test_what_a_killed_export_left_goes_and_a_running_ones_stays(greeter, tmp_path):
    (left := tmp_path / ".partial-export-0/old").mkdir(parents=True)
    with staging(str(tmp_path / "running")) as running:
        os.mkdir(running)
        export_to(greeter, tmp_path / "tree", "greeter")
        assert os.path.exists(running) and not left.parent.exists()
