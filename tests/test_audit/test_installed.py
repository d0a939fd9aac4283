"""An audit covers what users run: views and generated files, even where their record is forged."""

import os
import shutil
import subprocess

import msgspec
import pytest
from blake3 import blake3

from store.audit.regenerate_and_compare import audit_path, audit_view
from store.objects.store_path import list_paths
from store.publish.install_script import installed_script, with_digest
from tests.support.damage import overwrite, replace_with_link, unlock
from tests.support.driver import Driver, opened, write_files

SITE = "lib/python3.12/site-packages"
VIEW, PATH = ".store/view.msgpack", ".store/generated.msgpack"
LIB = f"mkdir -p $out/{SITE} $out/share; echo N=1 >$out/{SITE}/lib.py; echo $out >$out/share/site"
APP = "mkdir $out/bin; printf '#!/bin/sh\\necho app\\n' >$out/bin/app; chmod +x $out/bin/app"


@pytest.fixture(scope="module")
def builder(shared_root, shared_cache, tmp_path_factory):
    store = Driver(shared_root, shared_cache, tmp_path_factory.mktemp("installed"))
    store.recipe("run-lib", LIB)
    store.recipe("run-app", APP, requires=["run-lib"], toml='environment.WORD = "$prefix"')
    store.recipe("run-more", f"mkdir -p $out/{SITE}; echo M=1 >$out/{SITE}/more.py")
    return store


def install(store, kind, top):
    """Returns the directories of the view and of `run-app`."""
    if kind == "area":
        store("publish", "run-app", "--to", top, "--view", "now")
    else:
        store("export", "run-app", "--to", top)
    view = (top / "views/now").resolve() if kind == "area" else top
    return view, next(unlock(top).glob("el8*/*/run-app/*"))


def audited(store, against, code, *names):
    """The results that are about generated files."""
    words = ["audit", "run-app", *names, "--closure", "--same", "all", "--against", against]
    results = store.json(*words, code=code)["results"]
    return [result for result in results if result["method"] == "generated"]


def files(results):
    return {found["file"] for result in results for found in result["differences"]}


def forge(top, record, name="", data=b"", **fields):
    """Write a file, or a link if `data` is a text, and make the record agree."""
    stored = msgspec.msgpack.decode((top / record).read_bytes())
    rows = {row[0]: row for row in stored["entries"]}
    key = os.fsencode(name)
    if isinstance(data, str):
        replace_with_link(top / name, data)
        rows[key] = [key, "link", os.fsencode(data), 0]
    elif name:
        (top / name).unlink(missing_ok=True)
        write_files(top, {name: data})
        kind = "exec" if data.startswith(b"#!") else "file"
        (top / name).chmod(0o555 if kind == "exec" else 0o444)
        rows[key] = [key, kind, blake3(data).hexdigest().encode(), len(data)]
    overwrite(top / record, msgspec.msgpack.encode(stored | {"entries": [*rows.values()]} | fields))


@pytest.mark.parametrize("kind", ["area", "export"])
def test_a_file_that_a_view_gains_is_a_mismatch_even_with_a_forged_record(builder, tmp_path, kind):
    view, app = install(builder, kind, top := tmp_path / kind)
    assert [result["verdict"] for result in audited(builder, top, 0)] == ["match"]
    planted = {f".store/cpu/{SITE}/sitecustomize.py": b"print(1)", "bin/other": b"#!/bin/sh\n"}
    write_files(view, planted)
    assert files(audited(builder, top, 1)) == set(planted)
    planted["bin/app"] = b"#!/bin/sh\necho forged"
    for name, data in planted.items():
        forge(view, VIEW, name, data)
    forge(app, PATH, ".store/launch", b"exit")
    forge(app, PATH, "etc/profile.d/init.sh", b"exit")
    builder("verify", top)
    assert files(audited(builder, top, 1)) == {*planted, ".store/launch", "etc/profile.d/init.sh"}
    page, junit = tmp_path / "page.html", tmp_path / "junit.xml"
    builder("audit", "run-app", "--against", top, "--html", page, "--junit", junit, code=1)
    assert "sitecustomize.py" in page.read_text() and "sitecustomize.py" in junit.read_text()


@pytest.mark.parametrize("kind", ["area", "export"])
def test_what_another_release_generated_is_undecided_unless_it_is_damaged(builder, tmp_path, kind):
    view, app = install(builder, kind, top := tmp_path / kind)
    for directory, record in ((view, VIEW), (app, PATH)):
        forge(directory, record, writer="")
    audited(builder, top, 0)
    for directory, record in ((view, VIEW), (app, PATH)):
        forge(directory, record, ".store/launch", b"# As it was then.")
    assert ["another release" in r["reason"] for r in audited(builder, top, 3)] == [True, True]
    write_files(view, {"bin/other": "#!/bin/sh\n"})
    assert files(audited(builder, top, 1)) == {"bin/other"}


def test_the_generated_files_of_the_stores_own_path_are_audited(builder, new_store):
    store = Driver(new_store("shell").root, builder.cache, builder.recipes.parent)
    forge(unlock(store.realise("run-app")), PATH, ".store/launch", b"exit")
    store("verify", "run-app")
    assert ".store/launch" in store("audit", "run-app", code=1).stdout


def test_a_link_or_a_site_that_leads_to_another_copy_is_followed(builder, tmp_path):
    _, app = install(builder, "export", top := tmp_path / "export")
    shutil.copytree(top, copy := tmp_path / "copy", symlinks=True)
    assert f"written for {top}" in audited(builder, copy, 3)[-1]["reason"]
    lib = next(copy.glob("el8*/*/run-lib/*"))
    overwrite(lib / SITE / "lib.py", b"N=2\n")
    forge(app, PATH, ".store/deps/run-lib", str(lib))
    assert f"{SITE}/lib.py" in files(audited(builder, top, 1))


def test_a_variable_that_is_slipped_into_a_manifest_is_a_mismatch(builder, tmp_path):
    _, app = install(builder, "export", top := tmp_path / "export")
    forged = msgspec.structs.replace(opened(app).manifest, environment={"LD_PRELOAD": "/x.so"})
    overwrite(app / ".store/manifest.json", msgspec.json.encode(forged))
    assert "or variables" in builder("audit", "run-app", "--against", top, code=1).stdout


def test_a_view_is_vouched_for_only_with_all_that_it_holds(builder, tmp_path):
    install(builder, "area", area := tmp_path / "area")
    builder("publish", "run-app", "run-more", "--to", area, "--view", "large")
    large, now = audited(builder, area, 3)
    assert "/run-more/" in large["reason"] and now["verdict"] == "match"
    assert len(audited(builder, area, 0, "run-more")) == 2
    assert len(audited(builder, area / "views/now", 0)) == 1


def test_an_areas_installer_and_earlier_versions_are_audited(builder, tmp_path):
    earlier, _ = install(builder, "area", area := tmp_path / "area")
    builder("publish", "run-more", "--to", area, "--view", "now")
    forge(earlier, VIEW, "init.sh", b"exit")
    overwrite(area / "install.sh", with_digest(installed_script(str(area)) + b"exit\n"))
    assert files(audited(builder, area, 1)) == {"init.sh", "install.sh"}


def test_an_export_that_lost_its_records_is_no_match(builder, tmp_path):
    install(builder, "export", top := tmp_path / "export")
    for name in (VIEW, ".store/sites.txt"):
        (top / name).unlink()
    assert "no record" in audited(builder, top, 1)[0]["reason"]


def test_a_test_areas_view_is_audited_with_the_baselines_that_it_shares(builder, tmp_path):
    base, _ = install(builder, "area", week := tmp_path / "week")
    words = ["run-app", "run-more", "--reference", week, "--to", tmp_path / "pr", "--view", "pr"]
    builder("publish", *words)
    assert [r["verdict"] for r in audited(builder, tmp_path / "pr", 0, "run-more")] == ["match"]
    forge(base, VIEW, f".store/cpu/{SITE}/planted.py", b"x")
    assert files(audited(builder, tmp_path / "pr", 1, "run-more"))


def test_a_commit_that_only_the_cache_vouches_for_is_undecided(new_auditor, cache, tmp_path):
    repository = write_files(tmp_path / "repository", {"text": tmp_path.name})
    script = "git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm a"
    commit = subprocess.check_output(f"{script}; git rev-parse HEAD", shell=True, cwd=repository)
    store, (push, _) = new_auditor(), cache
    source = f'source = [{{ git = "{repository.as_uri()}", commit = "{commit.decode().strip()}" }}]'
    store.recipe("from-git", "cp text $out", toml=source)
    store.realise("from-git")
    store("push", "from-git", "--sources", "--to", push["to"], "--key", push["key"])
    store.cache = tmp_path / "auditors-downloads"
    audit = ["audit", "from-git", "--against", push["to"], "--trust", f"{push['key']}.pub"]
    away = repository.rename(tmp_path / "away")
    for _ in range(2):
        assert "only the builder says" in store(*audit, code=3).stdout
    away.rename(repository)
    store(*audit)


def test_untouched_trees_with_python_and_two_backends_are_what_is_planned(builder, tmp_path):
    script = "mkdir $out/bin; ln -s $PYTHON3_ROOT/bin/python3 $out/bin; cp /usr/bin/env $out/bin/e"
    builder.recipe("run-snake", script, requires=["python3", "run-lib"])
    builder.recipe("run-cuda", "true", toml='backend.name = "cuda"')
    names, (export, week, pr) = ["run-snake", "run-cuda"], (tmp_path / name for name in "ewp")
    builder("export", *names, "--link", "--to", export)
    builder("publish", *names, "--to", week, "--view", "now")
    builder("publish", *names, "run-more", "--reference", week, "--to", pr, "--view", "now")
    results = [audit_view(str(view)) for view in (export, week / "views/now", pr / "views/now")]
    results += [audit_path(path) for top in (export, week, pr) for path in list_paths(str(top))]
    results.append(audit_path(opened(builder.path("run-snake"))))
    assert {(result.verdict, result.reason) for result in results} == {("match", "")}


def test_a_view_is_not_vouched_for_by_a_path_of_its_earlier_release(builder, tmp_path):
    for text in ("old", "new"):
        builder.recipe("run-moved", f"echo {text} >$out/text")
        builder("publish", "run-moved", "--to", tmp_path / "area", "--view", "now")
    words = ("audit", "run-moved", "--same", "all", "--against", tmp_path / "area/views/now")
    builder(*words)
    builder.recipe("run-moved", "echo old >$out/text")
    assert "it does not hold" in builder(*words, code=3).stdout
