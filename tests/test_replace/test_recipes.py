"""`[replace]` for a recipe, with a real compiler."""

import json
import re
from pathlib import Path

import pytest

from derivations.errors import InputError
from derivations.plan.plan_builds import plan
from store.cache.format.signing_keys import generate_key
from tests.support.driver import Driver, opened, output_of
from tests.test_replace.conftest import Project
from tests.test_scan.advisories import advisory, database

UPSTREAM = "https://example.org/leaky"
LIBRARY = """
mkdir -p $out/lib; cd $out/lib
cat >/build/l.c <<END
int leaky(void) { return @answer@; }
long mix(long n) { @body@ return n; }
END
cc -O1 -fPIC -c /build/l.c -o /build/l.o; ar rc libleaky.a /build/l.o
cc -shared /build/l.o -Wl,-soname,libleaky.so.1 -o libleaky.so.1.@answer@
ln -s libleaky.so.1.@answer@ libleaky.so.1; ln -s libleaky.so.1 libleaky.so
""".replace("@body@", "n ^= n << 13; n ^= n >> 7; n += n << 17;" * 4)
MAIN = """
mkdir -p $out/bin
echo 'int leaky(), printf(const char *, ...); int main() { printf("%d", leaky()); }' >m.c
"""
APP = f"""{MAIN}
cc m.c -lleaky -o $out/bin/leaky-app
mkdir $out/share; echo $LEAKY_ROOT >$out/share/where
ln -s $LEAKY_ROOT/lib/libleaky.so.1.1 $out/share
"""
STATIC = f"""{MAIN}
cc m.c $LEAKY_ROOT/lib/libleaky.a -o $out/bin/@name@
strip -o $out/bin/@name@-stripped $out/bin/@name@
echo 'int main() {{}}' | cc -s -xc - -o $out/bin/@name@-clean
"""
FIXED = 'leaky = "leaky-fixed"'


def library(store, name, answer, edit=("", "")):
    script = LIBRARY.replace("@answer@", str(answer)).replace(*edit)
    folder = store.recipe(name, script, tools=["gcc"], toml=f'upstream = "{UPSTREAM}"')
    file = folder / "recipe.toml"
    file.write_text(file.read_text().replace('version = "1.0"', f'version = "1.{answer}"'))


@pytest.fixture(scope="module")
def built(shared_root, shared_cache, tmp_path_factory):
    folder = tmp_path_factory.mktemp("replace")
    store = Driver(shared_root, shared_cache, folder)
    library(store, "leaky", 1)
    library(store, "leaky-fixed", 2)
    check = "check.script = 'test $(leaky-app) != 13'"
    store.recipe("leaky-app", APP, requires=["leaky"], tools=["gcc"], toml=check)
    project = Project(store, folder / "project", 'packages = ["leaky-app"]')
    project.old = Path(project("realise").stdout.strip())
    project.replace(FIXED)
    done = project("realise")
    project.new, project.said = Path(done.stdout.strip()), done.stderr
    fault = advisory("CVE-7", "GIT", UPSTREAM, "introduced 0", "fixed abc", versions=["v1.1"])
    project.advisories = database(folder / "osv", fault)
    return project


@pytest.fixture
def project(built):
    built.replace(FIXED)
    return built


def test_the_dependant_keeps_its_files_and_runs_with_the_new_library(project):
    old, new = project.old, project.new
    assert [output_of(path / "bin/leaky-app") for path in (old, new)] == ["1", "2"]
    assert (old / "bin/leaky-app").samefile(new / "bin/leaky-app")
    assert "leaky-app: building" not in project.said and "leaky-app: checking" in project.said
    fixed = (new / ".store/deps/leaky").resolve()
    assert (new / "share/where").read_text() == f"{fixed}\n"
    assert (new / "share/libleaky.so.1.1").resolve() == fixed / "lib/libleaky.so.1.2"
    project.replace()
    assert project("path").stdout.strip() == str(old)


def test_it_says_what_it_was_built_against_and_what_it_runs_with(project):
    was, now = (
        opened((p / ".store/deps/leaky").resolve()).path for p in (project.old, project.new)
    )
    manifest = opened(project.new).manifest
    assert was in [used.path for used in manifest.built_against]
    assert now in [used.path for used in manifest.references]
    assert "leaky 1.1 by 1.2" in project("show", "leaky-app").stdout
    definition = json.loads(project("provenance").stdout)["predicate"]["buildDefinition"]
    marks = {one["name"]: one.get("annotations") for one in definition["resolvedDependencies"]}
    assert (marks[was], marks[now]) == (None, {"runsWith": True})
    top = json.loads(project("sbom").stdout)["metadata"]["component"]
    facts = {fact["name"]: fact["value"] for fact in top["properties"]}
    assert (facts["store:built-against:leaky"], facts["store:runs-with:leaky"]) == ("1.1", "1.2")


@pytest.mark.parametrize(
    ("answer", "edit", "told"),
    [
        (3, ("int leaky(", "int other("), "bin/leaky-app uses leaky of lib/libleaky.so.1.1, which"),
        (13, ("", ""), "the check of leaky-app"),
    ],
)
def test_a_library_that_does_not_fit_is_refused(project, answer, edit, told):
    library(project.store, "leaky-bad", answer, edit)
    project.replace('leaky = "leaky-bad"')
    assert told in project("realise", code=1).stderr
    assert output_of(project.folder / ".store-env/bin/leaky-app") == "2"


def test_a_static_copy_is_named_and_not_cleared_unless_it_is_built_again(project):
    for name, tools in (("frozen", ["gcc"]), ("thawed", ["gcc", "leaky"])):
        project.store.recipe(name, STATIC.replace("@name@", name), requires=["leaky"], tools=tools)
    done = project("realise", "frozen", "thawed")
    frozen, thawed = done.stdout.split()
    assert "frozen keeps the code of leaky 1.1" in done.stderr and "thawed keeps" not in done.stderr
    assert [output_of(f"{frozen}/bin/frozen"), output_of(f"{thawed}/bin/thawed")] == ["1", "2"]
    words = ["frozen", "thawed", "--advisories", project.advisories, "--json"]
    findings = json.loads(project("scan", *words, code=1).stdout)["findings"]
    assert [f["chain"] for f in findings] == [
        ["frozen", f"bin/frozen{e}"] for e in ("", "-stripped")
    ]
    assert "add leaky to the build-requires of frozen" in findings[0]["command"]


def test_scan_names_the_line_and_then_passes_and_a_rollback_undoes_it(project, tmp_path):
    view, scan = tmp_path / "area/views/main", ["--advisories", project.advisories]
    project.replace()
    project("publish", "--to", tmp_path / "area", "--view", "main")
    said = project("scan", view, *scan, code=1).stdout
    assert '[replace] in store.toml: "leaky" = "leaky@' in said
    assert re.search(r"that line needs both versions: store bump leaky \S+ --add", said)
    project.replace(FIXED)
    project("publish", "--to", tmp_path / "area", "--view", "main")
    assert output_of(view / "bin/leaky-app") == "2"
    project("scan", view, *scan)
    project("verify", tmp_path / "area")
    project("rollback", "main", "--from", tmp_path / "area")
    assert output_of(view / "bin/leaky-app") == "1"


def test_a_line_that_has_fallen_behind_is_warned_of_and_is_what_scan_says_to_change(
    project, tmp_path
):
    assert "older" not in project.said
    library(project.store, "leaky-older", 0)
    project.replace('leaky = "leaky-older"')
    project("realise")
    said = project("publish", "--to", tmp_path / "area").stderr
    assert "takes leaky back from 1.1 to the older 1.0" in said
    fault = advisory("CVE-8", "GIT", UPSTREAM, "introduced 0", "fixed abc", versions=["v1.0"])
    told = project("scan", "--advisories", database(tmp_path / "osv", fault), code=1).stdout
    assert "change its line under [replace]" in told and "store bump" not in told
    project.replace(FIXED)
    project("realise")


@pytest.mark.large
def test_it_is_pushed_pulled_and_exported_without_the_old_one(project, empty_store, tmp_path):
    generate_key(key := str(tmp_path / "key"))
    project("push", "leaky-app", "--to", tmp_path / "cache", "--key", key)
    empty_store("pull", "leaky-app", "--from", tmp_path / "cache", "--trust", f"{key}.pub")
    assert [path.name[:3] for path in empty_store.root.glob("*/*/leaky/*")] == ["1.2"]
    empty_store("verify")
    empty_store("export", "leaky-app", "--to", tmp_path / "export")
    assert output_of(tmp_path / "export/bin/leaky-app") == "2"


@pytest.mark.large
def test_an_audit_builds_it_against_the_old_library_again(project):
    done = project("audit", project.new, "--json")
    assert json.loads(done.stdout)["results"][0]["verdict"] == "match"
    assert "leaky-app: building" in done.stderr


@pytest.mark.large
def test_an_audit_finds_a_build_that_does_not_reproduce(project):
    project.store.recipe("leaky-dice", "head -c 16 /dev/urandom >$out/dice", requires=["leaky"])
    done = project("audit", "leaky-dice", "--json", code=1)
    assert json.loads(done.stdout)["results"][0]["verdict"] == "mismatch"


def test_gc_keeps_the_original_for_the_next_replacement(project, new_store):
    store = new_store()
    store.root.mkdir()
    both = [opened(project.old), opened(project.new)]
    paths = {used.path for path in both for used in (path, *path.manifest.references)}
    output_of("/bin/cp", "-al", "--parents", *paths, store.root, cwd=project.store.root)
    store.cache = store.root.parent / "cache"
    store("root", "add", store.root / both[1].path)
    store("gc", "--older-than", "0s")
    assert all((store.root / path).is_dir() for path in paths)


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ('leeky = "leaky-fixed"', "no recipe named leeky"),
        ('leaky = "leaky@7"', "leaky has no version 7"),
        ('leaky = "leaky@7"', 'add the new one there as [versions."VERSION"]'),
        ('leaky = "1.2"', "as NAME or NAME@VERSION"),
        ("leaky = 1.2", "put the value in quotes"),
        ('leaky = "leaky-app"', "needs leaky itself"),
        ('cmake = "ninja"', "cmake in [replace] has no effect"),
        ('"conda:opensl" = "3.5.4"', "conda:opensl in [replace] has no effect"),
        ('"cnda:openssl" = "3.5.4"', "names no registry"),
        ('"conda:openssl" = ">=3.5"', "one exact version"),
        ('"pypi:A_b" = "1"\n"pypi:a-b" = "2"', "are one package"),
        ('"conda:libgcc" = "99"', "run `store lock"),
    ],
)
def test_a_line_that_cannot_work_is_refused(project, line, told):
    project.replace(line)
    with (
        pytest.raises(InputError) as caught,
        project.store.context(project=str(project.folder)) as c,
    ):
        plan(c.catalogue, ["leaky-app"])
    assert told in f"{caught.value.message} {caught.value.hint}"
