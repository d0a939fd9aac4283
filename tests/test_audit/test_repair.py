"""Damage a store or an export, and have it mended."""

import os

import pytest

from store import api
from store.base.disk import remove_tree
from store.build.add_directory import add_tree
from store.verify.find_damage import verify
from store.verify.repair import repair
from tests.support.damage import DAMAGE, FILES, overwrite, unlock
from tests.support.driver import output_of, write_files
from tests.support.exports import export_to


@pytest.fixture
def bare(empty_store, shared, tmp_path):
    return type(shared)(empty_store.root, empty_store.cache, tmp_path)


def add(store, folder, name, files=FILES):
    source = write_files(folder / name, files)
    if "share/text" in files:
        (source / "share/link").symlink_to("text")
    with store.context() as context:
        return unlock(store.root / add_tree(context, str(source), name, "1").path)


def fixed(store, *names, **settings):
    done = store.call(repair, *names, settings=settings)
    assert done.damage == store.call(verify).damage == []
    assert done.repaired
    return done


@pytest.mark.parametrize("damage", [*DAMAGE, (".store/manifest.json", "records")], ids=str)
def test_each_kind_of_damage_is_mended_from_a_cache(bare, cache, tmp_path, damage):
    path = add(bare, tmp_path, "data")
    bare.call(api.push, path, **cache[0])
    DAMAGE.get(damage, lambda file: overwrite(file, b"{"))(path / damage[0])
    fixed(bare, **cache[1])
    assert (path / "share/text").read_text() == "hello"
    if damage == ("share/new", "extra"):
        (kept,) = bare.root.glob(".store/kept/rescued/*/*/share/new")
        assert kept.read_text() == "mine"


def test_every_path_and_view_that_shared_the_file_is_mended(bare, cache, tmp_path):
    first, second = add(bare, tmp_path, "one"), add(bare, tmp_path, "also", {"other": "hello"})
    bare.call(api.push, first, **cache[0])
    show = ["run", second, "--", "sh", "-c", 'cat "${PATH%%/bin:*}/other"']
    assert bare(*show).stdout == "hello"
    overwrite(first / "share/text", b"jello")
    assert bare(*show).stdout == "jello"
    assert "cannot be restored" in bare("verify", "one", "--repair", code=1).stderr
    fixed(bare, "one", **cache[1])
    assert bare(*show).stdout == "hello"
    assert (second / "other").samefile(first / "share/text")


def test_another_path_gives_a_file_that_is_missing(bare, tmp_path):
    first, _ = add(bare, tmp_path, "one"), add(bare, tmp_path, "two", {"other": "hello"})
    (first / "share/text").unlink()
    remove_tree(str(bare.root / ".store/objects"))
    assert bare("verify", "--repair").stdout.startswith(f"repaired: {first}\n  missing")


def test_a_rebuild_mends_sites_lost_dependencies_and_what_does_not_reproduce(new_auditor):
    store = new_auditor()
    store.recipe("lib", 'echo "at $out" >$out/site')
    store.recipe("app", "echo app >$out/same; echo $SRANDOM$SRANDOM >$out/dice", requires=["lib"])
    app, lib = store.made("app"), store.made("lib")
    dice = (app / "dice").read_text()
    overwrite(app / "same", b"ppa\n")
    remove_tree(str(lib))
    remove_tree(str(store.root / ".store/objects"))
    fixed(store, "app")
    assert ((app / "dice").read_text(), (lib / "site").read_text()) == (dice, f"at {lib}\n")
    overwrite(app / "dice", b"6")
    assert "does not reproduce" in store("verify", "app", "--repair").stderr

    moved = type(store)(store.root.with_name("moved"), store.cache, store.recipes.parent)
    os.rename(store.root, moved.root)
    assert moved.call(verify, "lib").warnings
    assert not moved.call(repair, "lib").warnings
    assert (moved.made("lib") / "site").read_text() == f"at {moved.made('lib')}\n"
    os.rename(moved.root, store.root)


def test_an_export_is_verified_whole_and_mended_for_its_prefix(new_auditor, tmp_path):
    store = new_auditor()
    script = 'mkdir $out/bin; echo "at $out" >$out/site; cp /usr/bin/true $out/bin/app'
    store.recipe("app", script, toml='[environment]\nZ = "1"\nA = "2"')
    tree = export_to(store, tmp_path / "tree", "app", prefix="/opt/final")
    assert store.call(verify, tree).damage == []
    (site,) = unlock(tree).glob("el8*/*/app/*/site")
    good = site.read_text()
    for file in (site, tree / "init.sh", site.with_name("etc") / "profile.d/init.sh"):
        overwrite(file, b"edited")
    (tree / "bin/app").unlink()
    found = {damage.file for damage in store.call(verify, tree).damage}
    assert found == {"site", "init.sh", "etc/profile.d/init.sh", "bin/app"}
    remove_tree(str(store.made("app")))
    fixed(store, tree)
    assert site.read_text() == good
    assert good.startswith("at /opt/final/el8")


@pytest.fixture
def pair(bare, tmp_path):
    """An export of two packages, and the folder of each in it."""
    paths = [add(bare, tmp_path, name, {f"share/{name}": name}) for name in ("a", "b")]
    tree = export_to(bare, tmp_path / "tree", "a", "b")
    return tree, *(tree / path.relative_to(bare.root) for path in paths)


def test_mending_one_path_of_an_export_keeps_the_work_in_all_of_it(bare, pair):
    tree, a, b = pair
    overwrite(a / "share/a", b"edited")
    overwrite(b / "share/b", b"edited")
    write_files(tree, {"top": "mine", "work/file": "mine", f"{a.parent}/beside": "mine"})
    os.mkfifo(tree / "work/pipe")
    (tree / "link").symlink_to("elsewhere")
    fixed(bare, a)
    assert bare.call(verify, tree).damage == []
    kept = {file.name: file for file in bare.root.glob(".store/kept/rescued/*/**/*")}
    assert [kept[name].read_text() for name in ("top", "file", "beside")] == ["mine"] * 3
    assert len(list(bare.root.glob(".store/kept/rescued/*/*/share/[ab]"))) == 2
    assert os.readlink(kept["link"]) == "elsewhere"
    assert "1 rescued tree" in bare("gc", "--older-than", "0s", "--dry-run").stdout


@pytest.mark.parametrize("spoil", [os.unlink, lambda file: overwrite(file, b"junk")])
def test_an_export_without_its_record_is_left_alone_with_a_way_out(bare, pair, spoil):
    spoil((tree := pair[0]) / ".store/view.msgpack")
    done = bare("verify", "--repair", tree, code=1)
    assert "records" in done.stdout and "remove" in done.stderr and "again" in done.stderr
    assert (pair[1] / "share/a").read_text() == "a"


def test_a_virtual_environment_works_after_its_view_and_packages_are_repaired(new_store, tmp_path):
    store, site = new_store("python3"), "lib/python3.12/site-packages"
    source = write_files(tmp_path / "source", {f"{site}/word.py": "WORD = 'good'\n"})
    package = store.root / store("add", source, "--name", "word", "--version", "1").stdout.strip()
    store("root", "add", "python3", "word")
    make = ["-m", "venv", "--without-pip", "--system-site-packages", tmp_path / "venv"]
    store("run", "python3", "word", "--", "python3", *make)
    store("keygen", key := tmp_path / "key")
    store("push", "word", "--to", tmp_path / "cache", "--key", key)
    store.settings.write_text(f'pull-from = ["{tmp_path}/cache"]\ntrusted-keys = ["{key}.pub"]')
    (view,) = store.root.glob(".store/views/*")
    spoilers = {
        "word": lambda: overwrite(package / site / "word.py", b"WORD = 'evil'\n"),
        "python3": lambda: (unlock(view) / site / "word.py").unlink(),
    }
    for name, spoil in spoilers.items():
        spoil()
        store("verify", name, code=1)
        assert store("verify", name, "--repair").stdout.endswith("intact\n")
        code = "import ssl, word; print(word.WORD)"
        assert output_of(tmp_path / "venv/bin/python", "-Bc", code) == "good"
