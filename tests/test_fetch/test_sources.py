"""What a build finds of each kind of source."""

import contextlib
import hashlib
import os

import pytest

from derivations.errors import InputError
from store import api
from store.build.unpack_sources import stage_sources
from store.cache.format.signed_records import create_cache
from store.cache.format.signing_keys import generate_key, load_signing_key
from store.cache.format.write_packs import Packer
from store.cache.transfer.record_writer import RecordWriter
from store.cache.transfer.source_downloads import push_sources
from store.cache.transports.base_class_and_directory import Directory
from store.errors import StoreError
from store.realise.resolve_names import resolve
from tests.support.archives import tar_of, zip_of
from tests.support.driver import output_of, write_files
from tests.test_fetch.test_git import commit

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'1' * 64}\nsize 7\n"
APPLE = b"\0\5\x16\7\0\2\0\0Mac OS X"


@pytest.fixture
def staged(empty_store):
    def stage(*sources, version="1.0", **settings):
        """The files that a build of these sources would start with."""
        tables = ", ".join(f"{{ {source} }}" for source in sources)
        text = f'name = "one"\nversion = "{version}"\nbare = true\nbuild.script = "true"'
        write_files(empty_store.recipes, {"one.toml": f"{text}\nsource = [{tables}]"})
        with empty_store.context(**settings) as context, context.store.scratch() as scratch:
            (step,) = resolve(context, api.Request(["one"]))
            stage_sources(context, step, top := f"{scratch}/src")
            stage.id = step.id
            found = (os.path.join(at, name) for at, _, names in os.walk(top) for name in names)
            return {os.path.relpath(path, top) for path in found}

    return stage


def test_a_checkouts_leftovers_reach_neither_the_build_nor_the_id(staged, empty_store):
    commit(empty_store.recipes, {".gitignore": "*.o\nbuild/\n__pycache__\n", "src/sel.c": ""})
    assert staged('path = "src"') == {"sel.c"}
    clean = staged.id
    write_files(empty_store.recipes / "src", {"sel.o": "", "build/a": "", "__pycache__/a.pyc": ""})
    assert staged('path = "src"') == {"sel.c"} and staged.id == clean
    assert staged('path = "src"', 'path = "src/sel.o"') == {"sel.c", "sel.o"}


def test_exclude_works_on_each_kind_of_tree(staged, empty_store, tmp_path):
    files = {"a.c": "", "docs/a": "", "sub/b.png": "", "sub/logo.png": ""}
    head = commit(tmp_path / "repo", files)
    write_files(tmp_path, {"a.tar": tar_of({f"top/{name}": "" for name in files})})
    repo = f'"{tmp_path}/repo"'
    for source in (f"path = {repo}", f'git = {repo}, commit = "{head}"', 'path = "../a.tar"'):
        assert staged(source) == set(files)
        whole = staged.id
        assert staged(f'{source}, exclude = ["/docs", "*.png", "!logo.png"]') == {
            "a.c",
            "sub/logo.png",
        }
        assert staged.id != whole


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ('path = "d/a.c", exclude = ["a"]', "exclude has no effect"),
        ('path = "d/a.tar", unpack = false, exclude = ["a"]', "exclude has no effect"),
        ('path = "d/a.tar", resolve-links = true', "resolve-links has no effect"),
        ('path = "d", unpack = false', "unpack has no effect"),
        *((f'path = "d", exclude = ["{x}"]', "can match nothing") for x in ("[a", "", "./a", "!")),
    ],
)
def test_a_key_that_cannot_act_on_its_source_is_refused(staged, empty_store, source, words):
    write_files(empty_store.recipes, {"d/a.c": "", "d/a.tar": ""})
    with pytest.raises(InputError, match=f"one.toml:5: .*{words}"):
        staged(source)


@pytest.mark.parametrize(
    "data",
    [
        tar_of({"._top": APPLE, "top/a": "", "top/._a": APPLE, "top/._own": "", ".DS_Store": ""}),
        zip_of({"top/a": "", "top/._own": "", "__MACOSX/top/._a": APPLE}),
    ],
    ids=["tar", "zip"],
)
def test_an_archive_from_macos_is_as_a_clean_one(staged, empty_store, data):
    write_files(empty_store.recipes, {"a.zip": data})
    assert staged('path = "a.zip"') == {"a", "._own"}


def test_a_cut_archive_fails_the_build(empty_store):
    data = tar_of({f"f{n}": os.urandom(5000) for n in range(100)}, "zst")
    folder = empty_store.recipe(
        "cut", "true", toml='bare = true\nsource = [{ path = "a.tar.zst" }]'
    )
    write_files(folder, {"a.tar.zst": data[: len(data) // 2]})
    assert "cannot unpack a.tar.zst" in empty_store("realise", "cut", code=1).stderr


def test_an_lfs_pointer_is_refused_unless_it_is_replaced_or_left_out(staged, tmp_path):
    files = {".gitattributes": "*.bin filter=lfs -text\n", "d/a.bin": POINTER, "example": POINTER}
    source = f'git = "{tmp_path}/repo", commit = "{commit(tmp_path / "repo", files)}"'
    inner = 'path = "../repo/d", into = "d"'
    for given in (source, 'path = "../repo"', inner, f'{source}, exclude = [".git*"]'):
        with pytest.raises(StoreError, match=r"d/a\.bin is only a Git LFS pointer$"):
            staged(given)
    write_files(tmp_path, {"a.bin": "content"})
    assert staged(source, 'path = "../a.bin", into = "d"') == set(files)
    assert staged(f'{source}, exclude = ["*.bin"]') == {".gitattributes", "example"}


def test_an_lfs_pointer_in_an_archive_or_a_download_is_named(empty_store, web):
    web.files |= {"/a.tar": tar_of({"a/d/a.bin": POINTER, "a/b": ""}), "/a.bin": POINTER.encode()}

    def warnings(file, more=""):
        sha256 = hashlib.sha256(web.files[file]).hexdigest()
        source = f'source = [{{ url = "{web.url}{file}", sha256 = "{sha256}"{more} }}]'
        text = f'name = "one"\nversion = "1"\nbare = true\nbuild.script = "true"\n{source}'
        write_files(empty_store.recipes, {"one.toml": text})
        with empty_store.context() as context, context.store.scratch() as scratch:
            context.reporter.warn = (said := []).append
            (step,) = resolve(context, api.Request(["one"]))
            stage_sources(context, step, f"{scratch}/src")
        return "".join(said)

    assert "file d/a.bin is only a Git LFS pointer" in warnings("/a.tar")
    assert "file w/a.bin is only a Git LFS pointer" in warnings("/a.bin", ', into = "w"')
    assert warnings("/a.tar", ', exclude = ["*.bin"]') == ""


@pytest.mark.parametrize(
    ("attributes", "is_lfs"),
    [
        ("[attr]lfs filter=lfs -text\n*.bin lfs", True),
        ("*.bin big\n[attr]big lfs big\n[attr]lfs filter=lfs", True),
        ("[attr]lfs filter=lfs\n*.bin lfs -filter", False),
        ("[attr]lfs filter=lfs\n*.bin -lfs", False),
        ("*.bin filter=lfs filter=other", False),
    ],
)
def test_macros_give_a_file_to_lfs_as_they_do_for_git(staged, tmp_path, attributes, is_lfs):
    commit(repo := tmp_path / "repo", {".gitattributes": attributes, "d/a.bin": POINTER})
    said = output_of("git", "-C", repo, "check-attr", "filter", "d/a.bin")
    assert said.endswith(": lfs") == is_lfs
    with pytest.raises(StoreError, match="LFS pointer") if is_lfs else contextlib.nullcontext():
        assert "d/a.bin" in staged('path = "../repo"')


@pytest.mark.parametrize("written", ["{version}", "%s"])
def test_a_new_version_is_not_built_from_the_old_download(staged, web, written):
    web.files |= {"/a-1.0": b"old", "/a-2.0": b"new"}

    def stage(version, base=web.url):
        url = f"{base}/a-{written}".replace("%s", version)
        sha256 = hashlib.sha256(b"old").hexdigest()
        return staged(f'url = "{url}", sha256 = "{sha256}"', version=version)

    assert stage("1.0") == {"a-1.0"}
    with pytest.raises(StoreError, match="does not have the SHA-256"):
        stage("2.0")
    web.files.clear()
    assert stage("1.0", f"{web.url}/moved") == {"a-1.0"}
    web.files["/a-1.1"] = b"old"
    assert stage("1.1") == {"a-1.1"}


def test_nor_from_the_old_download_in_a_signed_cache(empty_store, web, tmp_path):
    web.files |= {"/a-1.0": b"old", "/a-2.0": b"new"}
    sha256 = hashlib.sha256(b"old").hexdigest()
    text = f"""
        name = "one"
        version = "1.0"
        bare = true
        build.script = "true"
        source = [{{ url = "{web.url}/a-{{version}}", sha256 = "{sha256}" }}]
        versions."2.0" = {{}}
    """
    write_files(empty_store.recipes, {"one.toml": text})
    generate_key(key := f"{tmp_path}/key")
    with empty_store.context() as context:
        create_cache(cache := Directory(f"{tmp_path}/signed"))
        steps = resolve(context, api.Request(["one"]))
        writer = RecordWriter(cache, Packer(context, cache), load_signing_key(key))
        push_sources(context, writer, steps)
    del web.files["/a-1.0"]
    settings = {"pull_from": (f"{tmp_path}/signed",), "trusted_keys": (f"{key}.pub",)}
    with empty_store.context(cache=f"{tmp_path}/second", **settings) as context:
        with pytest.raises(StoreError, match="does not have the SHA-256") as caught:
            api.fetch(context, api.Request(["one@2.0"]))
        assert "another version's file" in caught.value.hint
        assert api.fetch(context, api.Request(["one"]))


def test_the_version_is_filled_into_a_registrys_file(staged, web):
    web.files |= {"/pool/a_1.0": b"debian", "/files/a-1.0": b"pypi"}
    web.files["/a/"] = b'<a href="../files/a-1.0">a-1.0</a>'
    sources = [
        f'{key} = "{name}", sha256 = "{hashlib.sha256(key.encode()).hexdigest()}"'
        for key, name in (("debian", "pool/a_{version}"), ("pypi", "a/a-{version}"))
    ]
    registries = {"debian": (web.url,), "pypi": (web.url,)}
    assert staged(*sources, registries=registries) == {"a_1.0", "a-1.0"}
