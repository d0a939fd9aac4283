"""A store that has layers makes the same imports as a fresh one, whatever has happened to them."""

import os

import pytest

from store.base.disk import remove_tree
from tests.support.archives import Link
from tests.support.damage import overwrite
from tests.support.driver import opened
from tests.test_imports.registries import PLACEHOLDER, add_conda, importing

PACKAGES = "lib/python3.12/site-packages"
# Python 3.12's magic number, a header that sealing replaces, and something in place of code.
SHIPPED = b"\xcb\r\r\n" + bytes(12) + b"code"
# Sealing changes most of these, and a layer must keep them as they came.
STEADY = {
    "bin/steady": "#!/usr/bin/bash\necho steady\n",
    "etc/site": f"{PLACEHOLDER}/etc",
    "etc/link": Link("site"),
    "lib/pkgconfig/steady.pc": f"prefix={PLACEHOLDER}\n",
    "share/plain": "plain\n",
    "share/again": "plain\n",
    f"{PACKAGES}/steady/__init__.py": "WORD = 'steady'",
    f"{PACKAGES}/steady/sited.py": f"HOME = '{PLACEHOLDER}'",
    f"{PACKAGES}/steady/shipped.py": "",
    f"{PACKAGES}/steady/__pycache__/shipped.cpython-312.pyc": SHIPPED,
    f"{PACKAGES}/steady/__pycache__/shipped.cpython-39.pyc": b"a\r\r\n" + SHIPPED[4:],
}


@pytest.fixture
def used(mirrored, new_store, web):
    """A store that has imported `steady` beside `moving` 1. Its recipe now has `moving` 2."""
    add_conda(web, "steady", "1", STEADY)
    for version in "12":
        add_conda(web, "moving", version, {f"{PACKAGES}/moving.py": f"VERSION = {version}"})
    store = new_store("python3", "shell")
    pin(store, "1")
    store.first = store.realise("pinned")
    pin(store, "2")
    return store


def pin(store, version, more=""):
    importing(store, "pinned", "conda", ["steady", f"moving {version}.*"], ["python3"], more)
    store("lock", "pinned")


def listing(store):
    return opened(store.realise("pinned")).manifest.listing


def layers(store):
    return sorted(store.root.glob(".store/layers/*"))


def test_one_changed_pin_needs_no_other_archive_and_no_other_bytecode(used, new_store, web):
    expected = listing(new_store("python3", "shell"))
    del web.files["/linux-64/steady-1-0.conda"]
    for download in used.cache.glob("downloads/" + "?" * 64):
        download.unlink()
    before = layers(used)
    assert listing(used) == expected
    # One for the archive of `moving`, and one for its bytecode.
    assert len(layers(used)) == len(before) + 2
    # With nothing left to compile, no sandbox is started, and so there is no log.
    pin(used, "2", 'seal.append = { "share/plain" = "more" }')
    path = used.realise("pinned")
    assert not list(used.root.glob(f".store/logs/*/*/pinned/{path.name}.log"))
    assert [(path / f"share/{n}").read_text() for n in ("plain", "again")] == [
        "plain\nmore\n",
        "plain\n",
    ]
    used("verify")
    # An audit uses no layer, so it misses the archive.
    assert "steady-1-0.conda" in used("audit", "pinned", code=3).stdout


def test_no_damage_to_a_layer_reaches_a_path(used, new_store):
    expected = listing(new_store("python3", "shell"))

    def edit_a_file():
        overwrite(used.first / "share/plain", b"PLAIN\n")

    def cut_the_listings():
        for file in layers(used):
            os.truncate(file, file.stat().st_size // 2)

    def swap_two_listings():
        first, second = (file.read_bytes() for file in layers(used)[:2])
        layers(used)[0].write_bytes(second)
        layers(used)[1].write_bytes(first)

    def empty_the_pool():
        for file in used.root.glob(".store/objects/*/*"):
            file.unlink()

    for damage in (edit_a_file, cut_the_listings, swap_two_listings, empty_the_pool):
        damage()
        assert listing(used) == expected, damage
        assert (used.path("pinned") / "share/plain").read_text() == "plain\n"
        # Not by gc, which would take layers too.
        remove_tree(str(used.path("pinned")))


def test_what_goes_to_the_pool_during_a_check_is_whole_and_sealed(used, new_store, web):
    expected = listing(new_store("python3", "shell"))
    checked = new_store("python3", "shell")
    pin(checked, "2", 'check.script = "sleep 1; false"')
    checked("realise", "pinned", code=1)
    pin(checked, "2", 'check.script = "sleep 1; grep -v /usr/// $out/etc/site"')
    assert listing(checked) == expected
    path = checked.path("pinned")
    assert (path / "share/plain").samefile(path / "share/again")
    checked("verify")
    # The layers are whole, so no archive is needed.
    del web.files["/linux-64/steady-1-0.conda"]
    for download in checked.cache.glob("downloads/" + "?" * 64):
        download.unlink()
    pin(checked, "2")
    assert listing(checked) == expected


def test_a_failed_check_keeps_an_output_that_shares_nothing_with_the_pool(used):
    script = "build.script = 'echo own >$out/share/own'"
    pin(used, "2", f"{script}\ncheck.script = 'sleep 1; false'")
    used("realise", "pinned", code=1)
    (kept,) = used.root.glob(".store/kept/*/pinned/out")
    assert not (kept / ".store").exists()
    assert (kept / "etc/site").read_text().startswith("/usr///")
    assert {file.lstat().st_nlink for file in kept.rglob("*") if not file.is_dir()} == {1}
    used("shell", "pinned", "--", "bash", "-c", "echo OWN >$out/share/own")
    pin(used, "2", f"{script}\ncheck.script = 'grep own /usr/share/own $out/share/own'")
    assert (used.realise("pinned", "--resume") / "share/own").read_text() == "own\n"
    used("verify")


def test_a_script_gets_files_of_its_own(used, new_store):
    script = """
        stat -c '%h %a %Y %n' $out/share/* $out/bin/* | sed "s,$out,," >seen; cp seen $out/share
        # Neither the size nor the time shows this edit.
        touch -r $out/share/plain seen; echo PLAIN >$out/share/plain; touch -r seen $out/share/plain
    """
    pin(used, "2", f"build.script = '''{script}'''")
    fresh = new_store("python3", "shell")
    assert listing(used) == listing(fresh)
    for store in (used, fresh):
        assert (store.path("pinned") / "share/plain").read_text() == "PLAIN\n"
        store("verify")


def test_gc_frees_a_layer_with_the_last_path_that_has_its_files(used):
    used.realise("pinned")
    assert "removed 2 layers" in used("gc", used.first).stdout
    assert "removed 4 layers" in used("gc", "pinned").stdout
    assert not layers(used)
    pooled = (file for file in used.root.glob(".store/objects/*/*") if file.stat().st_size < 100)
    assert not {b"plain\n", SHIPPED} & {file.read_bytes() for file in pooled}
