"""The crates of a Cargo.lock are fetched by their checksums, and cargo builds offline."""

import json
import shutil
import tomllib
import uuid
from pathlib import Path

import pytest

from store.fetch.downloads import downloads_for
from store.fetch.unpack_source import unpack_source
from store.registries.interface import registry_named
from tests.support.driver import write_files
from tests.test_daily.test_new import packed
from tests.test_imports.registries import sha256

PUBLIC = "registry+https://github.com/rust-lang/crates.io-index"


def serve_index(store, web, pattern=""):
    web.files["/index/config.json"] = json.dumps({"dl": f"{web.url}/dl{pattern}"}).encode()
    store.settings.write_text(f'registries.crates = ["sparse+{web.url}/index/"]')


def entry(name, checksum, source=PUBLIC):
    text = f'[[package]]\nname = "{name}"\nversion = "1.0.0"\nsource = "{source}"\n'
    return text + (f'checksum = "{checksum}"\n' if checksum else "")


@pytest.fixture
def crate(store):
    """A crate that no download cache has, and a tool that stands for cargo."""
    store.recipe("lists-crates", toml="toolchain.reads-crates = true")
    return packed("Leaf-1.0.0", {"src/lib.rs": f"// {uuid.uuid4()}"})


def user_of(store, files):
    script = "cd /store/job/crates; find -type f -printf '%P\\n' | sort >$out/found"
    store.recipe("uses-crates", script, files=files, tools=["lists-crates"])


@pytest.mark.parametrize(
    ("pattern", "address"),
    [("", "/dl/Leaf/1.0.0/download"), ("/{lowerprefix}/{crate}-{version}", "/dl/le/af/Leaf-1.0.0")],
)
def test_fetched_crates_serve_a_build_that_has_no_index(store, web, crate, pattern, address):
    serve_index(store, web, pattern)
    web.files[address] = crate
    lock = entry("Leaf", sha256(crate)) + entry("forked", "", "git+https://example.org/f#1")
    user_of(store, {"src/rust/Cargo.lock": lock})
    assert "forked cannot be fetched" in store("fetch", "uses-crates").stderr
    store.settings.write_text("")
    found = (store.realise("uses-crates") / "found").read_text().split()
    assert found == ["Leaf-1.0.0/.cargo-checksum.json", "Leaf-1.0.0/src/lib.rs"]


def test_a_crate_that_cannot_be_had_is_named_with_the_cause(store, web, crate):
    def error(lock):
        user_of(store, {"Cargo.lock": lock, "tests/Cargo.lock": "not read"})
        return store("realise", "uses-crates", code=1).stderr

    assert "[registries] crates" in error(entry("Leaf", sha256(crate)))
    serve_index(store, web)
    web.files["/dl/Leaf/1.0.0/download"] = other = packed("Leaf-1.0.0", {"src/lib.rs": "other"})
    said = error(entry("Leaf", sha256(crate)))
    assert "Leaf-1.0.0 (in the Cargo.lock of uses-crates)" in said and sha256(other) in said
    assert "in the source, Cargo.lock:2: " in error(entry("../Leaf", sha256(crate)))


# Debian 13's releases of all that rpds-py 0.21.0 needs.
CRATES = """
    archery-1.2.1 autocfg-1.1.0 cfg-if-1.0.0 heck-0.4.1 indoc-2.0.5 libc-0.2.169 memoffset-0.8.0
    once_cell-1.20.2 portable-atomic-1.10.0 proc-macro2-1.0.92 pyo3-0.22.6 pyo3-build-config-0.22.6
    pyo3-ffi-0.22.6 pyo3-macros-0.22.6 pyo3-macros-backend-0.22.6 quote-1.0.40 rpds-1.1.0
    static_assertions-1.1.0 syn-2.0.98 target-lexicon-0.12.14 triomphe-0.1.14 unicode-ident-1.0.13
    unindent-0.2.3 python3-dll-a-0.2.10 cc-1.2.19 shlex-1.3.0
"""
# Debian builds pyo3 with these older releases too.
OLDER = {'memoffset]\nversion = "0.9"': ("0.9", "0.8"), 'heck]\nversion = "0.5"': ("0.5", "0.4")}


def debian_source(store, package, version, directory):
    text = f"pool/main/{package[0]}/{package}/{package}_{version}.orig.tar.gz"
    with store.context() as context:
        digest = registry_named("debian").fetch_new_source(context, text, version).sha256
        file = f"{downloads_for(context).directory}/{digest}"
    directory.parent.mkdir(parents=True, exist_ok=True)
    return Path(unpack_source(file, f"{directory}.unpacked", text, False)).rename(directory)


def serve_debians_crates(store, web, vendor):
    serve_index(store, web)
    for crate in CRATES.split():
        name, version = crate.rsplit("-", 1)
        top = debian_source(store, f"rust-{name.replace('_', '-')}", version, vendor / crate)
        text = (top / "Cargo.toml").read_text()
        for table, versions in OLDER.items():
            text = text.replace(table, table.replace(*versions))
        (top / "Cargo.toml").write_text(text)
        files = {str(f.relative_to(top)): f.read_bytes() for f in top.rglob("*") if f.is_file()}
        web.files[f"/dl/{name}/{version}/download"] = data = packed(crate, files)
        (top / ".cargo-checksum.json").write_text(
            json.dumps({"files": {}, "package": sha256(data)})
        )


def lock_over(store, vendor, source):
    """Have cargo write the Cargo.lock of `source`, for the crates in `vendor`."""
    script = """
        cargo generate-lockfile --config 'source.store.directory="/build/src/.vendor"'
        cp Cargo.lock $out
    """
    (source / "Cargo.lock").unlink(missing_ok=True)
    directory = store.recipe("cargo-lock", script, files={"README": ""}, tools=["rust"])
    shutil.copytree(source, directory / "src", dirs_exist_ok=True)
    shutil.copytree(vendor, directory / "src/.vendor")
    (source / "Cargo.lock").write_text((store.realise("cargo-lock") / "Cargo.lock").read_text())


def built_from_new(store, source, code):
    name = tomllib.loads(Path(store("new", source).stdout.split()[0]).read_text())["name"]
    return store("run", name, "--", "python3", "-c", code).stdout.strip()


@pytest.mark.large
def test_rpds_py_builds_with_maturin_from_store_new(store, web, tmp_path):
    serve_debians_crates(store, web, tmp_path / "vendor")
    source = debian_source(store, "rpds-py", "0.21.0", tmp_path / "rpds-py-0.21.0")
    lock_over(store, tmp_path / "vendor", source)
    code = "import rpds; print(rpds.HashTrieMap().insert('a', 42)['a'])"
    assert built_from_new(store, source, code) == "42"


@pytest.mark.large
def test_a_program_builds_with_setuptools_rust_from_store_new(store, web, tmp_path):
    serve_debians_crates(store, web, tmp_path / "vendor")
    files = {
        "pyproject.toml": """
            [build-system]
            requires = ["setuptools", "setuptools-rust"]
            [project]
            name = "shout"
            version = "1.0"
            [tool]
            setuptools.packages = []
            setuptools-rust.bins = [{ target = "shout", path = "rust/Cargo.toml" }]
        """,
        "rust/Cargo.toml": """
            package = { name = "shout", version = "1.0.0", edition = "2021" }
            dependencies.heck = "0.4"
        """,
        "rust/src/main.rs": 'fn main() { print!("{}", heck::AsShoutySnakeCase("aB")); }',
    }
    source = write_files(tmp_path / "shout-1.0", files)
    lock_over(store, tmp_path / "vendor", source / "rust")
    assert built_from_new(store, source, "import os; os.system('shout')") == "A_B"
