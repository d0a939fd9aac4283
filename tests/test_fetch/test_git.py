"""Git commits as sources."""

import os

from tests.support.driver import output_of, write_files


def git(folder, *words):
    options = ["user.name=test", "user.email=test@example.org", "protocol.file.allow=always"]
    flags = [word for option in options for word in ("-c", option)]
    return output_of("git", *flags, *words, cwd=folder, env={"PATH": os.environ["PATH"]})


def commit(folder, files):
    git(write_files(folder, files), "init", "--quiet")
    git(folder, "add", ".")
    git(folder, "commit", "--quiet", "-m", "change")
    return git(folder, "rev-parse", "HEAD")


def test_a_commit_comes_with_its_submodules_whatever_the_users_settings(store, tmp_path):
    commit(tmp_path / "inner", {"inner.txt": "inner\n"})
    commit(tmp_path / "outer", {"outer.txt": "first\n"})
    git(tmp_path / "outer", "submodule", "add", "../inner", "sub")
    wanted = commit(tmp_path / "outer", {"outer.txt": "wanted\n"})
    commit(tmp_path / "outer", {"outer.txt": "later\n"})
    write_files(tmp_path, {"gitconfig": "[core]\nautocrlf = true"})
    store.env["GIT_CONFIG_GLOBAL"] = str(tmp_path / "gitconfig")
    toml = f'source = [{{ git = "file://{tmp_path}/outer", commit = "{wanted}" }}]'
    script = "cat outer.txt sub/inner.txt >$out/text; find -name .git >>$out/text"
    store.recipe("cloned", script, toml=toml)
    store("fetch", "cloned")
    (tmp_path / "outer").rename(tmp_path / "gone")
    assert (store.realise("cloned") / "text").read_bytes() == b"wanted\ninner\n"


def test_an_unknown_commit_is_named(empty_store, tmp_path):
    commit(tmp_path / "repo", {"a": ""})
    toml = f'bare = true\nsource = [{{ git = "{tmp_path}/repo", commit = "{"1" * 40}" }}]'
    empty_store.recipe("lost", "true", toml=toml)
    assert f"cannot fetch the commit {'1' * 40}" in empty_store("fetch", "lost", code=1).stderr
