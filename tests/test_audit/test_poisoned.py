"""A path that was built wrongly, because something that its store keeps was changed, is found."""

import os
import shutil
import tarfile

import pytest

from derivations.file_hashing import file_digest
from tests.support.driver import opened, write_files
from tests.support.stores import seed
from tests.test_fetch.test_git import commit


@pytest.fixture
def here(new_auditor, tmp_path):
    store = new_auditor()
    store.recipe("lib", "mkdir $out/share; echo good >$out/share/plain; echo good $out >$out/site")
    store.recipe("first", "cat /usr/share/plain /usr/site >$out/read", requires=["lib"])
    store.recipe("app", "cat /usr/share/plain /usr/site >$out/text", requires=["lib"])
    store.made("first")
    return store


def poison(file, in_place=False):
    """Change the content of `file`, but not its size, mode or time."""
    status, data = file.stat(), file.read_bytes()
    assert b"good" in data
    if in_place:
        file.chmod(0o644)
    else:
        file.parent.chmod(0o755)
        file.unlink()
    file.write_bytes(data.replace(b"good", b"evil"))
    file.chmod(status.st_mode)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


def verdicts(audit):
    return {result.name: result.verdict for result in audit.results}


def test_a_view(here):
    (file,) = here.root.glob(".store/views/*/top/share/plain")
    poison(file)
    assert "evil" in (here.made("app") / "text").read_text()
    assert verdicts(here.audit("app")) == {"app": "mismatch"}


def test_a_repair_rebuilds_without_the_stores_views(here):
    here.recipe("app", "cat /usr/share/plain /usr/share/plain >$out/text", requires=["lib"])
    app = here.made("app")
    (file,) = here.root.glob(".store/views/*/top/share/plain")
    poison(file)
    poison(app / "text", in_place=True)
    shutil.rmtree(here.root / ".store/objects")
    assert "app: building" in here("verify", "app", "--repair").stderr
    assert (app / "text").read_text().count("good") == 2


def test_a_pooled_file_that_only_builds_read(here):
    with here.context() as context:
        pooled = context.store.pool.file_of(opened(here.path("lib")).tree["site"])
    poison(here.root / pooled, in_place=True)
    assert "evil" in (here.made("app") / "text").read_text()
    assert verdicts(here.audit("app")) == {"app": "mismatch"}


def test_a_pooled_file_that_a_dependency_shares(here):
    poison(here.path("lib") / "share/plain", in_place=True)
    assert "evil" in (here.made("app") / "text").read_text()
    assert verdicts(here.audit("app")) == {"lib": "mismatch", "app": "inconclusive"}


def test_the_compile_cache(here, shared, tmp_path):
    seed(shared, here.root, "gcc")
    here.cache = tmp_path / "cache"
    source = {"a.c": 'char *word = "good";'}
    # The compile is that of the next recipe, but the object that it leaves in the cache is not.
    script = """
        mkdir fake; cp a.c fake; sed -i s/good/evil/ fake/a.c
        entries() { find $CCACHE_DIR -type f -size +0 -name '????????????????????????*' | sort; }
        (cd fake; gcc -c a.c); evil=$(entries)
        gcc -c a.c; good=$(entries | grep -vF "$evil")
        cp $evil $good
    """
    here.recipe("object", script, files=source, tools=["gcc"])
    here.made("object")
    here.recipe("object", "gcc -c a.c; cp a.o $out", files=source, tools=["gcc"])
    assert b"evil" in (here.made("object") / "a.o").read_bytes()
    assert verdicts(here.audit("object")) == {"object": "mismatch"}


def test_the_archive_of_a_commit(here, tmp_path):
    here.cache = tmp_path / "cache"
    wanted = commit(repository := tmp_path / "repository", {"text": "good"})
    source = f'source = [{{ git = "{repository}", commit = "{wanted}" }}]'
    here.recipe("from-git", "cp text $out", toml=source)
    here("fetch", "from-git")
    (archive,) = here.cache.glob("downloads/*.tar")
    with tarfile.open(archive, "w") as tar:
        tar.add(write_files(tmp_path / "forged", {"text": "evil"}), "source")
    archive.with_suffix(".tar.blake3").write_text(file_digest(str(archive)))
    assert (here.made("from-git") / "text").read_text() == "evil"
    shutil.move(repository, tmp_path / "away")
    assert verdicts(here.audit("from-git")) == {"from-git": "inconclusive"}
    shutil.move(tmp_path / "away", repository)
    assert verdicts(here.audit("from-git")) == {"from-git": "mismatch"}


def test_a_rebuild_sees_nothing_of_the_one_before_it_in_the_same_audit(here):
    listing = "(cd /usr; find share -name 'only-*' | sort | xargs cat) >$out/seen"
    for name in ("one", "two"):
        here.recipe(f"{name}-lib", f"mkdir $out/share; echo {name} >$out/share/only-{name}")
        here.recipe(name, listing, requires=[f"{name}-lib", "lib"])
        assert (here.made(name) / "seen").read_text() == f"{name}\n"
    assert verdicts(here.audit("one", "two")) == {"one": "match", "two": "match"}
