"""A name means its last push, whatever the clocks, keys and flags."""

import os
import shutil

import pytest

from store import api
from tests.support.caches import DAY, call, clock, new_key, problems, prune
from tests.support.driver import opened, write_files


def releases(site, count):
    return [site.add({"a": str(number)}) for number in range(count)]


def copy(site, source, target, **options):
    done = call(site, api.cache_copy, str(source), str(target), **options)
    assert done.problems == []


def test_build_tools_move_no_name(new_store, there, key, folder):
    builder = new_store("shell")
    script = 'build.script = "echo $version >$out/word"'
    write_files(builder.recipes, {"lib.toml": f'name="lib"\nversion="2"\n{script}\n[versions.1]'})
    builder.recipe("checker", "touch $out/checker")
    check = 'check = { script = "true", requires = ["checker"] }'
    builder.recipe("app", "touch $out/app", requires=["lib@1"], toml=check)
    lib, app = (opened(builder.realise(name)).path for name in ("lib", "app"))
    builder("push", "lib", "--to", folder, "--key", key)
    builder("push", "app", "--to", folder, "--key", key, "--build-requires")
    assert prune(there, keep=1).removed == []
    assert (there.pull_name("lib"), there.pull_name("app")) == (lib, app)
    words = ("--from", folder, "--trust", f"{key}.pub", "--to", there.folder / "area")
    published = there("publish", "app", *words, "--build-requires", "--dry-run").stdout
    assert "/checker/" in published


@pytest.mark.parametrize("skews", [(300, 0), (0, -300), (0, -40 * DAY)])
def test_a_mirror_follows_whatever_the_clocks(here, there, folder, tmp_path, skews):
    for path, skew in zip(paths := releases(here, 2), skews, strict=True):
        with clock(skew):
            here.push(path)
        copy(here, folder, mirror := str(tmp_path / "mirror"))
    assert prune(here, mirror).removed == []
    assert prune(here, mirror, keep=1).removed == [paths[0].path]
    assert there.pull_name("data", mirror) == paths[1].path


def test_paths_that_are_pushed_again_after_a_change_of_keys_are_recent(here, folder, tmp_path):
    paths, key = releases(here, 2), new_key(tmp_path)
    with clock(-40 * DAY):
        for path in paths:
            here.push(path)
    copy(here, folder, folder, key=key)
    here.key = key
    for path in paths:
        here.push(path)
    assert prune(here).removed == []


def test_a_fork_is_reported_kept_and_joined_by_the_next_push(here, there, folder, tmp_path):
    first, ours, theirs, joining = releases(here, 4)
    here.push(first)
    copy(here, folder, other := tmp_path / "other")
    here.push(ours)
    here.push(theirs, str(other))
    copy(here, other, folder)
    with there.refusing("forked-name", f"(?s)(?=.*{ours.path})(?=.*{theirs.path})"):
        there.pull_name("data")
    assert prune(here, keep=1).removed == [first.path]
    here.push(joining)
    assert there.pull_name("data") == joining.path
    assert prune(here, keep=1).kept == [joining.path]


def test_only_trusted_keys_move_a_name(here, sites, http, tmp_path):
    first, second, third = releases(here, 3)
    stranger = new_key(tmp_path)
    here.push(first)
    here.push(second)
    here.push(first, key=stranger)
    for url in (here.url, http.url):
        assert sites().pull_name("data", url) == second.path
    assert second.path in prune(here, keep=1).kept
    here.push(third)
    assert sites().pull_name("data") == third.path
    with (there := sites()).refusing("untrusted"):
        there.pull_name("data", trust=[new_key(tmp_path, "third")])


def test_a_last_push_that_cannot_be_read_is_not_passed_over(here, there, folder):
    first, second = releases(here, 2)
    here.push(first)
    before = set(folder.glob("history/data/*/*.json"))
    here.push(second)
    (last,) = set(folder.glob("history/data/*/*.json")) - before
    last.write_bytes(last.read_bytes()[:-9])
    assert there.pull_name("data") == second.path
    (folder / "history/data/summary.json.zst").write_text("cut")
    with there.refusing("cache-damaged"):
        there.pull_name("data")
    with here.refusing("cache-damaged", "nothing was pruned"):
        prune(here, keep=1)
    here.push(second)
    assert there.pull_name("data") == second.path


def test_each_platform_and_version_has_its_last_push(here, there, tmp_path):
    old, new = here.add({"a": "1"}), here.add({"a": "2"}, version="2")
    source = write_files(tmp_path / "tree", {"a": "3"})
    words = ("--name", "data", "--version", "1", "--platform", "el9_amd64_gcc14")
    other = opened(here("add", source, *words).stdout.strip())
    for path in (old, new, other):
        here.push(path)
    assert there.pull_name("data") == there.pull_name("data@1") == other.path
    assert there.pull_name("data", platform="el8_amd64_gcc13") == new.path
    assert there.pull_name("data@1", platform="el8_amd64_gcc13") == old.path
    assert prune(here, keep=1).removed == [old.path]


def test_a_name_that_the_cache_lacks_is_an_error_even_if_it_was_pulled_before(here, there, folder):
    here.push(here.add({"a": "text"}))
    there.pull_name("data")
    shutil.rmtree(folder)
    here.push(here.add({"a": "text"}, "other"))
    with there.refusing("unknown-name", "cache has nothing named data"):
        there.pull_name("data")


@pytest.mark.parametrize("name", ["cache.json", "history/data/summary.json.zst", "names/data"])
def test_a_login_page_is_called_one(here, there, folder, http, name):
    here.push(here.add({"a": "text"}, "other"))
    write_files(folder, {name: "<!DOCTYPE html><title>Sign in</title>"})
    with there.refusing("cache-damaged", "login page"):
        there.pull_name("data", http.url)


def test_a_cache_that_is_passed_over_is_named(here, there, key, closed):
    here.push(here.add({"a": "text"}))
    words = ("--from", closed, "--from", here.url, "--trust", f"{key}.pub")
    assert f"warning: the cache {closed} cannot be used" in there("pull", "data", *words).stderr


def test_two_projects_stay_apart(new_store, sites, there, key, folder, tmp_path):
    builder, paths = new_store("shell"), {}
    for name in ("first", "second"):
        builder("init", project := tmp_path / name)
        recipes = {
            f"recipes/{package}.toml": f'name = "{package}"\nversion = "1"\n'
            f'environment.{package.upper()} = "{name}"'
            for package in ("pins", "more")
        }
        text = (write_files(project, recipes) / "store.toml").read_text()
        (project / "store.toml").write_text(text.replace("[]", '["pins", "more"]'))
        paths[name] = builder("realise", cwd=project).stdout.split()
        builder("push", "--to", folder, "--key", key, cwd=project)
        builder("root", "add", "pins", cwd=project)
    assert prune(there, keep=1).removed == []
    words = ("--from", folder, "--trust", f"{key}.pub")
    for name in paths:
        there("pull", name, *words)
    for name in paths:
        assert there("run", name, "--", "sh", "-c", "echo $PINS $MORE").stdout == f"{name} {name}\n"
    assert "(project first)" in sites()("pull", "pins", *words, code=1).stderr

    builder("export", "--to", tmp_path / "export", cwd=tmp_path / "first")
    there("publish", "second", *words, "--to", tmp_path / "area", "--view", "main")
    there("export", "second", "--to", tmp_path / "pulled")
    for tree, name in (("export", "first"), ("area/views/main", "second"), ("pulled", "second")):
        assert os.listdir(tmp_path / tree / "modulefiles") == [name]
    builder("audit", "--closure", "--against", tmp_path / "export", cwd=tmp_path / "first")

    assert "first and second" in builder("root", "remove", "pins", code=2).stderr
    builder("root", "remove", "pins", cwd=tmp_path / "second")
    builder("root", "add", cwd=tmp_path / "second")
    roots = added_roots(builder)
    assert [root["paths"] for root in roots] == [paths["first"][:1], paths["second"]]
    assert roots[1]["label"] == "second"

    assert len(prune(there, drop=["second"]).removed) == 2
    assert problems(there) == []
    with there.refusing("not-cached"):
        sites().pull_name("second")


def added_roots(store):
    """The roots, without the `.store-env` of each project."""
    return [root for root in store.json("root", "list") if ".store-env" not in root["label"]]


def project_with(builder, directory, word):
    """A project from `init` with the packages `pins` and `more`, realised. Returns their paths."""
    builder("init", directory)
    recipes = {
        f"recipes/{name}.toml": f'name = "{name}"\nversion = "1"\nenvironment.{name} = "{word}"'
        for name in ("pins", "more")
    }
    file = write_files(directory, recipes) / "store.toml"
    file.write_text(file.read_text().replace("[]", '["pins", "more"]'))
    return builder("realise", cwd=directory).stdout.split()


def test_a_project_cannot_take_the_name_of_another(empty_store, there, key, folder, tmp_path):
    first, second, to = tmp_path / "x/stack", tmp_path / "y/stack", ("--to", folder, "--key", key)
    paths = project_with(empty_store, first, "x")
    project_with(empty_store, second, "y")
    empty_store("push", "stack", *to, cwd=first)
    empty_store("root", "add", cwd=first)
    for words in (["push", *to], ["push", "pins", *to], ["root", "add"]):
        assert "also named stack" in empty_store(*words, cwd=second, code=2).stderr
    assert prune(there, keep=1).removed == []
    assert [root["paths"] for root in added_roots(empty_store)] == [paths]

    clone = shutil.copytree(first, tmp_path / "clone", symlinks=True)
    empty_store("push", *to, cwd=clone)


def test_dropping_a_package_leaves_a_project_that_has_it(empty_store, there, key, folder, tmp_path):
    project_with(empty_store, project := tmp_path / "stack", "x")
    empty_store("push", "--to", folder, "--key", key, cwd=project)
    trust = ("--trust", f"{key}.pub")
    assert "pins stays" in there("cache", "prune", folder, "--drop", "pins", *trust).stderr
    assert len(there("pull", "stack", "--from", folder, *trust).stdout.split()) == 2


def test_a_push_says_if_its_umask_locks_out_the_caches_readers(here, key, folder):
    first, second = releases(here, 2)
    words = ("--to", folder, "--key", key)
    assert "umask" not in here("push", first.location, *words, umask=0o022).stderr
    assert "your umask" in here("push", second.location, *words, umask=0o077).stderr
