"""Only what the user chose leaves the machine, and the umask holds."""

import os
import shutil
import stat
import subprocess

import pytest
import zstandard

from tests.support.archives import tar_of, zip_of
from tests.support.driver import Driver, write_files
from tests.test_imports.registries import add_conda, add_wheel, importing

RECIPE = """
    name = "app"
    version = "1"
    source = [{ path = "..", exclude = ["/recipes", "/store.*", %s] }]
    build.script = "cp -r . $out/all"
    """


def git(project, *words):
    subprocess.run(["git", "-C", project, *words], check=True, capture_output=True)


def cached_bytes(cache):
    reader = zstandard.ZstdDecompressor().stream_reader
    packs = (pack.read_bytes() for pack in cache.glob("packs/*"))
    return b"".join(reader(pack, read_across_frames=True).read() for pack in packs)


@pytest.fixture
def project(store, tmp_path):
    """A checkout whose only tracked file is `main.c`, and in which a key has been made."""
    files = {"store.toml": 'packages = ["app"]\nrecipes = ["recipes"]', "main.c": str(tmp_path)}
    top = write_files(tmp_path / "project", files | {"recipes/app.toml": RECIPE % ""})
    git(top, "init")
    store("keygen", "group.key", cwd=top)
    git(top, "add", "main.c", "group.key.pub")
    return top


def push(store, project, *words, code=0):
    cache = project.parent / "cache"
    return store("push", *words, "--to", cache, "--key", "group.key", cwd=project, code=code)


@pytest.mark.parametrize("is_key_tracked", [False, True])
def test_a_signing_key_and_a_private_dotfile_are_in_no_source(store, project, is_key_tracked):
    (write_files(project, {".env": "TOKEN=hunter2"}) / ".env").chmod(0o600)
    (write_files(project, {".ssh/id": "hunter2"}) / ".ssh").chmod(0o700)
    (project / "alias").symlink_to("group.key")
    if is_key_tracked:
        git(project, "add", "group.key")
    done = store("realise", cwd=project)
    assert sorted(os.listdir(f"{done.stdout.strip()}/all")) == ["group.key.pub", "main.c"]
    assert ".env, .ssh, alias, group.key" in done.stderr
    push(store, project, "--sources")
    sent = cached_bytes(project.parent / "cache")
    assert (project / "main.c").read_bytes() in sent and b"TOKEN=hunter2" not in sent
    assert (project / "group.key").read_bytes().splitlines()[1] not in sent


def test_a_tracked_dotfile_counts_whatever_its_mode(store, project):
    write_files(project, {".clang-format": "IndentWidth: 4"})
    git(project, "add", ".clang-format")
    readable = store("path", cwd=project).stdout
    (project / ".clang-format").chmod(0o600)
    assert store("path", cwd=project).stdout == readable


def test_a_recipe_cannot_name_a_signing_key(store, project):
    write_files(project, {"recipes/app.toml": RECIPE.replace('".."', '"../group.key"') % ""})
    assert "is a signing key" in store("realise", cwd=project, code=2).stderr


@pytest.mark.parametrize("cure", ["track", "name"])
def test_untracked_files_build_and_are_shipped_only_once_chosen(store, project, cure):
    write_files(project, {"notes/private.txt": "mine"})
    path = store("realise", cwd=project).stdout.strip()
    area = project.parent / "area"
    for names in ([], [path]):
        refusals = [push(store, project, *names, code=1)]
        refusals += [store("publish", *names, "--to", area, cwd=project, code=1)]
        assert all(f"\n  {project}/notes/private.txt\n" in done.stderr for done in refusals)
    assert not area.exists() and not (project.parent / "cache").exists()
    if cure == "track":
        git(project, "add", "notes")
        push(store, project, path)
    else:
        write_files(project, {"recipes/app.toml": RECIPE % '"!/notes"'})
    assert push(store, project).stdout.strip() == path
    store("publish", "--to", area, cwd=project)


@pytest.mark.parametrize(
    ("target", "listed"),
    [
        ("../home/notes.txt", "link"),
        ("../home", "link/notes.txt"),
        ("../other/notes.txt", "link"),
        ("../other/ignored", "link/notes.txt"),
        ("../other/tracked.txt", ""),
    ],
)
def test_a_tracked_link_sends_no_target_that_git_does_not_track(store, project, target, listed):
    names = ("home", "other", "other/ignored")
    files = {f"{name}/notes.txt": "my own notes" for name in names}
    write_files(project.parent, files | {"other/.gitignore": "ignored", "other/tracked.txt": ""})
    git(project.parent / "other", "init")
    git(project.parent / "other", "add", "tracked.txt")
    (project / "link").symlink_to(target)
    git(project, "add", "link")
    store("realise", cwd=project)
    if listed:
        assert f"\n  {project}/{listed}\n" in push(store, project, "--sources", code=1).stderr
        write_files(project, {"recipes/app.toml": RECIPE % '"!/link"'})
    push(store, project)
    assert (b"my own notes" in cached_bytes(project.parent / "cache")) == bool(listed)


def test_nor_does_a_link_that_the_recipe_resolves(store, project):
    recipe = (RECIPE % "").replace("exclude", "resolve-links = true, exclude")
    write_files(project, {"recipes/app.toml": recipe, "notes": "mine", ".gitignore": "notes"})
    (project / "link").symlink_to("notes")
    git(project, "add", "link", ".gitignore")
    path = store("realise", cwd=project).stdout.strip()
    for names in ([], [path]):
        assert f"\n  {project}/link\n" in push(store, project, *names, code=1).stderr


def test_a_path_stays_unshippable_when_its_untracked_file_has_gone(store, project):
    write_files(project, {"secret.txt": "mine"})
    path = store("realise", cwd=project).stdout.strip()
    (project / "secret.txt").unlink()
    assert "secret.txt" in push(store, project, path, code=1).stderr


def test_outside_git_the_files_of_a_source_are_listed_first(store, tmp_path):
    store.recipe("loose", "true", files={"a.c": "", "notes/b.txt": ""})
    store("realise", "loose")
    store("keygen", key := tmp_path / "key")
    said = store("push", "loose", "--sources", "--to", tmp_path / "cache", "--key", key).stderr
    assert said.index("\n  a.c\n  notes/b.txt") < said.index("pushed")


@pytest.mark.parametrize("cure", ["", "!"], ids=["left out", "named"])
def test_outside_git_a_readable_file_of_logins_is_sent_only_once_chosen(store, project, cure):
    shutil.rmtree(project / ".git")
    logins = [".env", "deploy/.aws/config", "deploy/.env.local"]
    write_files(project, dict.fromkeys(logins, "TOKEN=hunter2") | {".clang-format": ""})
    path = store("realise", cwd=project).stdout.strip()
    listed = "".join(f"\n  {project}/{name}" for name in logins) + "\nhint: "
    for words in (["--sources"], [], [path]):
        assert listed in push(store, project, *words, code=1).stderr
    assert not (project.parent / "cache").exists()
    write_files(project, {"recipes/app.toml": RECIPE % f'"{cure}.env*", "{cure}.aws"'})
    assert (store("realise", cwd=project).stdout.strip() == path) == bool(cure)
    push(store, project, "--sources")
    assert (b"TOKEN=hunter2" in cached_bytes(project.parent / "cache")) == bool(cure)


@pytest.mark.parametrize("needs", ['build-requires = ["gen"]', 'check.requires = ["gen"]'])
def test_a_development_checkout_is_not_sent_as_a_source(store, project, needs):
    gen = 'name = "gen"\nversion = "1"\nsource = [{ path = "gen" }]\nbuild.script = "touch $out/g"'
    app = RECIPE % "" + f'check.script = "true"\n{needs}'
    write_files(project / "recipes", {"gen.toml": gen, "gen/a": "", "app.toml": app})
    git(project, "add", "recipes")
    store("realise", cwd=project)
    checkout = write_files(project.parent / "checkout", {"a": "uncommitted"})
    store("develop", "gen", checkout, cwd=project)
    store("realise", cwd=project)
    assert "development checkout" in push(store, project, "--sources", code=1).stderr
    assert not (project.parent / "cache").exists()


def test_with_a_strict_umask_all_that_is_new_is_the_users_alone(tmp_path):
    store, tree = Driver(tmp_path / "root", tmp_path / "local", tmp_path), tmp_path / "tree"
    strict = {"umask": 0o077, "cwd": tmp_path}
    store("add", write_files(tree, {"a": ""}), "--name", "data", "--version", "1", **strict)
    store("keygen", "key", **strict)
    store("push", "data", "--to", "cache", "--key", "key", **strict)
    for name in ("export", "export.tar.zst"):
        store("export", "data", "--to", name, **strict)
    assert "others cannot read" in store("publish", "data", "--to", "area", **strict).stderr
    for name in ("root", "local", "cache", "export", "export.tar.zst", "area"):
        assert stat.S_IMODE((tmp_path / name).stat().st_mode) & 0o077 == 0, name
    words = ("publish", "data", "--to", tmp_path / "area", "--view", "more")
    assert "others cannot read" in store(*words, umask=0o022).stderr
    assert (
        "cannot read" not in store("publish", "data", "--to", tmp_path / "open", umask=0o022).stderr
    )


def test_no_umask_shows_in_a_build(new_store, web):
    add_conda(web, "bits", "1", {"share/bits/a": "", "bin/bit": "#!/bin/sh"})
    add_wheel(web, "wheel", "1", {"wheel/a/b.txt": ""})
    files = {"d/e/f": "", "run": "#!/bin/sh"}
    sources = {"plain": files, "packed.tar.gz": tar_of(files, "gz"), "zipped.zip": zip_of(files)}
    places = "/build /tmp /store/bin /store/job /store/generated /usr/share /sys/devices/system/cpu"
    script = f"find {places} $out $BITS_ROOT/ -printf '%m %P\\\\n' "
    script = f"modes=$({script} | sort); cat >$out/modes <<<$modes"
    seen = set()
    for umask in (0o022, 0o077, 0o002):
        store = new_store("shell")
        store.settings.write_text(f'registries = {{ conda = ["{web.url}"], pypi = ["{web.url}"] }}')
        importing(store, "bits", "conda", ["bits"])
        importing(
            store, "wheels", "pypi", ["wheel"], more='build.script = "find $out -printf %m >$out/m"'
        )
        write_files(
            store.recipes / "modes", {f"plain/{name}": text for name, text in files.items()}
        )
        write_files(store.recipes / "modes", {n: v for n, v in sources.items() if n != "plain"})
        tables = ", ".join(f'{{ path = "{name}", into = "x/{name}" }}' for name in sources)
        toml = f'source = [{tables}]\nbuild.script = "{script}"'
        store.recipe("modes", toml=toml, requires=["bits", "wheels"])
        store("lock", "bits", "wheels")
        modes, wheels = store("realise", "modes", "wheels", umask=umask).stdout.split()
        with open(f"{modes}/modes") as listed, open(f"{wheels}/m") as imported:
            seen.add((listed.read(), "".join(sorted(imported.read()))))
    assert len(seen) == 1 and "755 src/x/zipped.zip/d\n" in seen.pop()[0]
