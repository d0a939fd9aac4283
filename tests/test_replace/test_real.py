"""`[replace]` with real releases, in the user's own store. With -s, each prints its figures."""

import json
import os
import re
import time
import tomllib
from pathlib import Path

import pytest

from derivations.catalogue import BUILT_IN
from derivations.file_hashing import file_digest
from store.base import disk
from store.base.units import size_text
from store.cache.format.signing_keys import generate_key
from store.settings import load_settings
from tests.support.driver import Driver, output_of, write_files
from tests.support.examples import copy_example
from tests.test_imports.registries import importing
from tests.test_replace.conftest import Project
from tests.test_scan.advisories import advisory, database

pytestmark = pytest.mark.large

OLD_OPENSSL = {
    "name": "openssl",
    "version": "3.6.4",
    "file": "linux-64/openssl-3.6.4-h781a0a9_0.conda",
    "sha256": "4747b2d6a8336f52343bceb8a1ebf41a9e6e665b9d2e3f989972de53a310599e",
}
EXTENSION = """
#include <openssl/crypto.h>
#include <torch/library.h>
static std::string openssl() { return OpenSSL_version(OPENSSL_VERSION_STRING); }
TORCH_LIBRARY(probe, m) { m.def("openssl", &openssl); }
"""
BUILD = """
mkdir $out/lib
c++ -std=c++20 -shared -fPIC probe.cpp -ltorch_cpu -lc10 -lcrypto $LDFLAGS -o $out/lib/libprobe.so
"""
USE = """
import ssl, sys, torch
torch.ops.load_library(sys.argv[1])
print(ssl.OPENSSL_VERSION.split()[1], torch.ops.probe.openssl())
print(open("/proc/self/maps").read())
"""
ZLIB = """
[versions."1.3.1"]
source = [{{ debian = "{file}", sha256 = "{old}" }}]
[versions."1.3.2"]
source = [{{ debian = "{file}", sha256 = "{new}" }}]
"""
NEW_ZLIB = "7b6903eb019983987b7112eccf90f1703f1c6c0e0cede36564bf611d19ca579d"


@pytest.fixture
def own(tmp_path):
    settings = load_settings()
    yield Driver(settings.root, settings.cache, tmp_path)
    for name in ("area", "export", "pulled"):
        disk.remove_tree(str(tmp_path / name))


def measured(area):
    """An area's files by their content, which CVMFS stores once, and its count of entries."""
    entries = list(disk.walk(str(area)))
    files = (entry for entry in entries if entry.is_file(follow_symlinks=False))
    return {file_digest(file.path): (file.stat().st_size, file.path) for file in files}, len(
        entries
    )


def switch(project, area, line):
    """Publish the project without `line` and with it. Return the packages that were built."""
    publish = ["publish", "--to", area, "--view", "main"]
    project(*publish)
    (files, entries), started, used = measured(area), time.monotonic(), os.times()
    project.replace(line)
    said = project("lock").stderr + project(*publish).stderr
    took, seconds = time.monotonic() - started, sum(os.times()[2:4]) - sum(used[2:4])
    now, count = measured(area)
    new = sorted((now[digest] for digest in now.keys() - files.keys()), reverse=True)
    print(f"\n{said}\nfrom the edit to the view: {took:.1f} s")
    print(f"outside the sandboxes, that took {seconds:.1f} processor-seconds")
    print(f"the area had {size_text(sum(size for size, _ in files.values()))} in {entries} entries")
    print(f"it gains {size_text(sum(size for size, _ in new))} and {count - entries} entries")
    print(
        *(f"  {size_text(size)} {os.path.relpath(path, area)}" for size, path in new[:9]), sep="\n"
    )
    return set(re.findall(r"(?m)^(\S+): building with", said))


def mapped(text, pattern):
    return {Path(line.split()[-1]) for line in text.splitlines() if re.search(pattern, line)}


def test_openssl_under_torch_and_an_extension(own, tmp_path):
    own.recipe(
        "probe", BUILD, files={"probe.cpp": EXTENSION}, requires=["py3-torch"], tools=["gcc"]
    )
    project = Project(own, tmp_path / "project", 'packages = ["probe"]')
    for name in ("python3-3.12", "py3-numpy-2", "py3-torch-2.13.0"):
        for file in Path(BUILT_IN).glob(f"*/{name}.el8_amd64_gcc13.lock"):
            lock = json.loads(file.read_text())
            (new,) = (pin for pin in lock["packages"] if pin["name"] == "openssl")
            lock["packages"] = [OLD_OPENSSL if pin is new else pin for pin in lock["packages"]]
            write_files(project.folder / "locks", {file.name: json.dumps(lock)})
    view = tmp_path / "area/views/main"
    assert not switch(project, tmp_path / "area", f'"conda:openssl" = "{new["version"]}"')

    def versions(prefix):
        text = output_of(prefix / "bin/python3", "-c", USE, prefix / "lib/libprobe.so")
        python = (prefix / "lib/libcrypto.so.3").resolve().parent
        assert mapped(text, r"lib(ssl|crypto)\.so") == {
            python / "libcrypto.so.3",
            python / "libssl.so.3",
        }
        return set(text.split()[:2])

    assert versions(view) == {new["version"]}
    repository, tag = "https://github.com/openssl/openssl", f"openssl-{OLD_OPENSSL['version']}"
    fault = advisory("CVE-1", "GIT", repository, "introduced 0", "fixed abc", versions=[tag])
    scan = ["scan", view, "--advisories", database(tmp_path / "osv", fault)]
    project(*scan)
    project("verify", tmp_path / "area")
    project("export", "--to", tmp_path / "export", "--link")
    assert versions(tmp_path / "export") == {new["version"]}

    generate_key(key := str(tmp_path / "key"))
    project("push", "probe", "--to", tmp_path / "cache", "--key", key)
    other = Driver(tmp_path / "pulled", own.cache, tmp_path / "other")
    other("pull", "probe", "--from", tmp_path / "cache", "--trust", f"{key}.pub")
    other("verify")
    code = "import ssl; print(ssl.OPENSSL_VERSION)"
    assert new["version"] in other("run", "probe", "--", "python3", "-c", code).stdout

    print(project("audit", "--closure", "--against", tmp_path / "area").stdout)
    project("rollback", "main", "--from", tmp_path / "area")
    assert versions(view) == {OLD_OPENSSL["version"]}
    assert '"conda:openssl" = ' in project(*scan, code=1).stdout


def test_the_example_projects_zlib(own, tmp_path):
    folder = copy_example("stack", tmp_path)
    text = (folder / "recipes/zlib.toml").read_text()
    (source,) = tomllib.loads(text)["source"]
    versions = ZLIB.format(file=source["debian"], old=source["sha256"], new=NEW_ZLIB)
    (folder / "recipes/zlib.toml").write_text(
        re.sub(r"\[\[source]]\n.*\n.*\n", "", text) + versions
    )
    project = Project(own, folder, (folder / "store.toml").read_text())
    assert switch(project, tmp_path / "area", 'zlib = "zlib@1.3.2"') <= {"zlib"}

    view = tmp_path / "area/views/main"
    code = "import h5py, torch, zlib; print(open('/proc/self/maps').read())"
    text = output_of(view / "bin/python3", "-c", code)
    assert [file.name for file in mapped(text, r"/libz\.so")] == ["libz.so.1.3.2"]
    output_of(view / "bin/z-peak", cwd=tmp_path)
    assert tomllib.loads((tmp_path / "result.toml").read_text())["zlib"] == "1.3.2"
    project("verify", tmp_path / "area")
    print(project("audit", "zlib", "libpng", "pigz", "python3", "py3-deflate").stdout)
    project("rollback", "main", "--from", tmp_path / "area")
    code = "import zlib; print(zlib.ZLIB_RUNTIME_VERSION)"
    assert output_of(view / "bin/python3", "-c", code) == "1.3.1"


def test_a_release_that_dropped_symbols_is_refused(own, tmp_path):
    """libxml2 2.10 kept its soname, and dropped the locations of XPointer."""
    importing(own, "xml", "conda", ["libxml2 ==2.9.14"], requires=["gcc-runtime"])
    code = "void *xmlXPtrLocationSetCreate(void *); int main() { xmlXPtrLocationSetCreate(0); }"
    script = "mkdir $out/bin; cc main.c -lxml2 -o $out/bin/xml-user"
    own.recipe("xml-user", script, files={"main.c": code}, requires=["xml"], tools=["gcc"])
    project = Project(own, tmp_path / "project", 'packages = ["xml-user"]')
    project("lock")
    output_of(f"{project('realise').stdout.strip()}/bin/xml-user")
    project.replace('"conda:libxml2" = "2.10.3"')
    project("lock")
    print(said := project("realise", code=1).stderr)
    assert "bin/xml-user uses xmlXPtrLocationSetCreate@LIBXML2_2.4.30 of lib/libxml2.so" in said
