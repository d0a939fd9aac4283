"""`store scan` on packages of each origin, wherever they lie."""

import json

import pytest

from derivations.recipes.project import ScanPolicy
from store.base.disk import remove_tree
from store.cache.format.signing_keys import generate_key
from store.scan.license_policy import is_allowed
from tests.support.archives import tar_of, zip_of
from tests.support.driver import Driver, write_files
from tests.test_imports.registries import DebianArchive, add_conda, importing
from tests.test_scan.advisories import advisory, database

PACKAGES = "lib/python3.12/site-packages"
OPENSSL = "https://github.com/openssl/openssl.git"
JINJA = advisory("PYSEC-1", "PyPI", "Jinja2", "introduced 0", "fixed 2.11.3", aliases=["CVE-1"])
ADVISORIES = [
    JINJA,
    advisory("GHSA-1", "PyPI", "jinja2", "introduced 0", "fixed 2.11.3", aliases=["CVE-1"]),
    advisory("PYSEC-2", "PyPI", "jinja2", withdrawn="2026-01-01T00:00:00Z"),
    advisory("PYSEC-3", "PyPI", "wheel", "introduced 0", "fixed 0.38.1"),
    advisory("CVE-2", "GIT", OPENSSL, "introduced 0", "fixed abc", versions=["openssl-3.0.7"]),
]
APP = f"""
mkdir -p $out/{PACKAGES}; cd $out/{PACKAGES}
mkdir -p Jinja2-2.10.dist-info tools/_vendor/wheel-0.37.0.dist-info db.libs
touch Jinja2-2.10.dist-info/RECORD tools/_vendor/wheel-0.37.0.dist-info/RECORD
echo 'OpenSSL 3.0.7 1 Nov 2022' >db.libs/libcrypto-0123abcd.so.3
touch db.libs/libssl-0123abcd.so.3 db.libs/libpq-0123abcd.so.5.16
"""


@pytest.fixture(scope="module")
def site(shared_root, shared_cache, tmp_path_factory):
    store = Driver(shared_root, shared_cache, folder := tmp_path_factory.mktemp("scan"))
    store.recipe("py3-jinja2", APP, toml='license = "GPL-3.0-only OR MIT"')
    told = 'upstream = "none"\nlicense = "AGPL-3.0-only"'
    store.recipe("scanned", "touch $out/app", requires=["py3-jinja2"], toml=told)
    store.realise("scanned")
    store.advisories = database(folder / "osv", *ADVISORIES)
    return store


def found(store, *words, code=1):
    done = store.json("scan", *words, code=code)
    return {(f["package"], f["ids"][0]) for f in done["findings"]}, {
        u["package"] for u in done["unmatched"]
    }


EXPECTED = {("py3-jinja2", "GHSA-1"), ("wheel", "PYSEC-3"), ("openssl", "CVE-2")}, {"libpq"}


def test_a_finding_has_its_chain_its_fix_and_the_command(site):
    lines = site("scan", "scanned", "--advisories", site.advisories, code=1).stdout.splitlines()
    text = "\n".join(" ".join(line.split()) for line in lines)
    assert "advisory scanned > py3-jinja2 1.0: GHSA-1, CVE-1, PYSEC-1\n" in text
    assert "fixed in 2.11.3: store bump py3-jinja2 2.11.3" in text
    assert "advisory scanned > py3-jinja2 > db > openssl 3.0.7: CVE-2" in text
    assert "unmatched scanned > py3-jinja2 > db > libpq: its upstream and version" in text
    assert lines[-1] == "3 findings and 0 accepted in 5 packages; 1 could not be matched"


def test_all_findings_of_a_package_advise_the_version_that_fixes_them_all(site, tmp_path):
    later = advisory("PYSEC-4", "PyPI", "jinja2", "introduced 0", "fixed 2.11.10")
    words = ("scanned", "--advisories", database(tmp_path / "osv", JINJA, later))
    commands = [finding["command"] for finding in site.json("scan", *words, code=1)["findings"]]
    assert commands == ["store bump py3-jinja2 2.11.10"] * 2


def test_an_export_an_area_a_view_and_a_cache_need_no_recipes(site, empty_store, tmp_path):
    generate_key(key := str(tmp_path / "key"))
    site("export", "scanned", "--to", tmp_path / "export")
    site("publish", "scanned", "--to", tmp_path / "area", "--view", "main")
    site("push", "scanned", "--to", tmp_path / "cache", "--key", key)
    words, trust = ("--advisories", site.advisories), ("--trust", f"{key}.pub")
    assert found(empty_store, tmp_path / "cache", *words, *trust) == EXPECTED
    for place in ("export", "area", "area/views/main"):
        assert found(empty_store, tmp_path / place, *words) == EXPECTED
    said = empty_store("scan", tmp_path / "area", *words, *trust, code=2).stderr
    assert "--trust has no effect unless a cache is scanned" in said


def test_advisories_come_as_archives_files_and_addresses(site, web, tmp_path):
    files = {f"{one['id']}.json": json.dumps(one) for one in ADVISORIES}
    web.files["/all.zip"] = zip_of(files | {"triage.yaml": "ids: [a]", "README.md": "text"})
    (tmp_path / "all.tar.gz").write_bytes(tar_of(files, "gz"))
    (tmp_path / "all.json").write_text(json.dumps(ADVISORIES), "utf-8-sig")
    for place in (f"{web.url}/all.zip", tmp_path / "all.tar.gz", tmp_path / "all.json"):
        assert found(site, "scanned", "--advisories", place)[1] == EXPECTED[1]
    assert [path for path, _ in web.requests] == ["/all.zip"]


def test_a_version_in_yaml_stays_text(site, tmp_path):
    text = "id: Y-1\nmodified: 2026-01-01T00:00:00Z\nwithdrawn: null\naffected:\n"
    text += "- package: {ecosystem: PyPI, name: jinja2}\n  versions: [2.10]\n"
    folder = write_files(tmp_path / "osv", {"y.yaml": text})
    assert found(site, "scanned", "--advisories", folder)[0] == {("py3-jinja2", "Y-1")}


def test_what_the_advisories_do_not_cover_is_never_clean(site, tmp_path):
    folder = database(tmp_path / "osv", advisory("N-1", "npm", "left-pad"))
    words = ("scanned", "--advisories", folder)
    assert found(site, *words, code=0) == (set(), {"py3-jinja2", "wheel", "openssl", "libpq"})
    site("scan", *words, "--strict", code=3)


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"README.md": "text"}, "holds no advisories"),
        ({"a.json": json.dumps(JINJA), "b.json": json.dumps(JINJA)[:-9]}, "b.json is no advisory"),
        ({"a.json": json.dumps(JINJA), "b.yaml": ""}, "b.yaml is no advisory"),
        ({"a.yaml": "id: A\naffected: []"}, "modified"),
        ({"a.json": b"\xff{}"}, "a.json is no advisory"),
    ],
)
def test_a_damaged_or_empty_set_is_an_error(site, tmp_path, files, said):
    folder = write_files(tmp_path / "osv", files)
    assert said in site("scan", "scanned", "--advisories", folder, code=2).stderr


def test_a_project_accepts_findings_until_a_day(site, tmp_path):
    def scan(until, code):
        rows = [f'{{ id = "{id}", reason = "unused", until = {until} }}' for id in ids]
        write_files(tmp_path, {"store.toml": f"scan.accept = [{', '.join(rows)}]"})
        words = ("scanned", "--advisories", site.advisories, "--project", tmp_path)
        return site("scan", *words, code=code)

    ids = ("CVE-1", "cve-2", "PYSEC-3")
    assert "0 findings and 3 accepted" in scan("2999-01-01", 0).stdout
    assert "CVE-1 in py3-jinja2 was accepted until 2020-01-01" in scan("2020-01-01", 1).stderr
    assert "store.toml:1" in scan('"soon"', 2).stderr


def test_licences_are_held_against_the_projects_policy(site, tmp_path):
    write_files(tmp_path, {"store.toml": 'scan.deny-licenses = ["*GPL-3.0*"]'})
    flagged, unmatched = found(site, "scanned", "--project", tmp_path)
    assert flagged == {("scanned", "AGPL-3.0-only")}
    assert unmatched == {"wheel", "openssl", "libpq"}
    assert "--advisories" in site("scan", "scanned", code=2).stderr


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mit", True),
        ("BSD-3-Clause AND (GPL-3.0-only OR MIT)", True),
        ("MIT AND GPL-3.0-only", False),
        ("GPL-3.0-only WITH GCC-exception-3.1", True),
        ("GPL-3.0-only WITH Other-exception", False),
        ("BSD-4-Clause", False),
        ("free, see the (file", False),
    ],
)
def test_licence_expressions(text, expected):
    allowed = ("MIT", "BSD-*", "GPL-3.0-only WITH GCC-exception-3.1")
    policy = ScanPolicy(allow_licenses=allowed, deny_licenses=("BSD-4*", "GPL-*"))
    assert is_allowed(text, policy) == expected


@pytest.mark.parametrize(
    ("text", "denied", "expected"),
    [
        ("GPL-3.0-or-later", "GPL-3.0", False),
        ("GPL-3.0", "GPL-3.0-only", False),
        ("LGPL-2.1+", "LGPL-2.1-or-later", False),
        ("GPL-2.0-or-later", "GPL-2.0-only", True),
    ],
)
def test_a_licence_is_also_denied_by_its_former_id(text, denied, expected):
    assert is_allowed(text, ScanPolicy(deny_licenses=(denied,))) == expected


def test_conda_packages_go_by_their_python_project_or_their_upstream(store, web, tmp_path):
    add_conda(web, "jinja2-base", "2.10", {f"{PACKAGES}/jinja2-2.10.dist-info/RECORD": ""})
    libraries = ["openssl", "ours", "mystery"]
    for name in libraries:
        add_conda(web, name, "3.0.7", {f"share/{name}": ""})
    # Python projects with the names of those libraries must not stand for them.
    namesakes = ("openssl-1.0", "ours-3.0.7", "mystery-1.0")
    add_conda(web, "nomkl", "1", {f"{PACKAGES}/{n}.dist-info/RECORD": "" for n in namesakes})
    importing(store, "old", "conda", ["jinja2-base", "nomkl", *libraries], more="bare=true")
    own = f'upstream.ours.repositories = ["{OPENSSL}"]'
    write_files(store.recipes, {"imports/upstreams.toml": own})
    store.settings.write_text(f'registries.conda = ["{web.url}"]')
    store("lock", "old")
    store.realise("old")
    words = ("old", "--advisories", database(tmp_path / "osv", *ADVISORIES))
    flagged = {("jinja2-base", "GHSA-1"), ("openssl", "CVE-2"), ("ours", "CVE-2")}
    assert found(store, *words) == (flagged, {"mystery"})
    assert "store lock old --update openssl" in store("scan", *words, code=1).stdout
    document = store("sbom", "old").stdout
    assert "PyPI jinja2 2.10" in document and "GIT github.com/openssl/openssl 3.0.7" in document


def test_debian_packages_go_by_their_source_package(store, empty_store, web, tmp_path, gpg_home):
    platform = 'like = "el8_amd64_gcc13"\ndebian-suites = ["trixie", "sid"]'
    write_files(store.recipes, {"platforms/mixed.toml": platform})
    archive = DebianArchive(web, gpg_home, ["trixie", "sid"])
    python = {f"usr/{PACKAGES}/jinja2-2.10.dist-info/RECORD": ""}
    archive.add("trixie", "bsdutils", "1:2.41-5", python, source="util-linux (2.41-5)")
    archive.add("sid", "libmount1", "2.42-1", {"usr/share/a": ""}, source="util-linux")
    archive.publish()
    keyring = f'debian-keyring = "{gpg_home}/keyring.gpg"'
    store.settings.write_text(f'{keyring}\nregistries.debian = ["{web.url}"]')
    more = 'bare = true\nplatform = "mixed"'
    importing(store, "debs", "debian", ["bsdutils", "libmount1"], more=more)
    store("lock", "debs")
    store("export", "debs", "--to", tmp_path / "export")
    stable = advisory("DSA-1", "Debian:13", "util-linux", "introduced 0", "fixed 2.41-5+deb13u1")
    words = (tmp_path / "export", "--advisories", database(tmp_path / "osv", stable, JINJA))
    assert found(empty_store, *words) == ({("bsdutils", "DSA-1")}, {"libmount1"})


def test_a_scan_of_an_area_says_what_only_earlier_releases_hold(site, tmp_path):
    def scan():
        return site("scan", area, "--advisories", site.advisories, code=1).stdout

    site.recipe("harmless", "touch $out/file")
    for name in ("scanned", "harmless"):
        site("publish", name, "--to", area := tmp_path / "area", "--view", "main")
    assert scan().count("only in earlier releases") == 3 and "store bump" not in scan()
    site("rollback", "main", "--from", area)
    assert "only in earlier releases" not in scan()
    words = ("--advisories", site.advisories)
    site.recipe("harmless", "touch $out/other")
    assert "no recipe here gives it" in site("scan", area, *words, code=1).stdout


def test_an_area_is_scanned_with_what_it_takes_from_its_baseline(site, tmp_path):
    site.recipe("harmless", "touch $out/file")
    site("publish", "scanned", "--to", baseline := tmp_path / "baseline")
    area = tmp_path / "area"
    site("publish", "scanned", "harmless", "--to", area, "--reference", baseline, "--view", "main")
    assert found(site, area, "--advisories", site.advisories) == (
        EXPECTED[0],
        {*EXPECTED[1], "harmless"},
    )


def test_an_area_that_has_lost_a_package_is_not_clean(site, tmp_path):
    site.recipe("harmless", "touch $out/file")
    site("publish", "scanned", "harmless", "--to", area := tmp_path / "area")
    for name in ("scanned", "py3-jinja2"):
        remove_tree(str(*area.glob(f"*/*/{name}")))
    assert "error: " in site("scan", area, "--advisories", site.advisories, code=1).stderr


def test_a_licence_that_only_earlier_releases_hold_names_them(site, tmp_path):
    site.recipe("harmless", "touch $out/file")
    for name in ("scanned", "harmless"):
        site("publish", name, "--to", area := tmp_path / "area", "--view", "main")
    write_files(tmp_path, {"store.toml": 'scan.deny-licenses = ["AGPL*"]'})
    assert "only in earlier releases" in site("scan", area, "--project", tmp_path, code=1).stdout
