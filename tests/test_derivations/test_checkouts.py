"""A checkout gives the files that git sees in it."""

import os
import random
import shutil
import subprocess

import pytest

from derivations.errors import InputError
from derivations.sources.git_ignore import FileFilter
from derivations.sources.hash_local_files import read_directory
from tests.support.driver import write_files


def git(folder, *words):
    options = ["user.name=test", "user.email=test@example.org", "protocol.file.allow=always"]
    command = ["git", *(word for option in options for word in ("-c", option)), *words]
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_LITERAL_PATHSPECS": "1"}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, check=True).stdout


def checkout(folder, files, *flags):
    """All of `files` are tracked, ignored or not."""
    git(write_files(folder, files), "init", *flags)
    git(folder, "add", "--force", ".")
    git(folder, "commit", "-m", "first")
    return folder


def tree(folder, *exclude):
    return read_directory(str(folder), file_filter=FileFilter.of(str(folder), exclude)).tree


def files(folder, *exclude):
    return {path for path, entry in tree(folder, *exclude).items() if entry.kind != "dir"}


NAMES = ["a", "b", "ab", "a.o", "B.o", "a b", "a ", "#a", "!a", "[a]", "é", "1", "a\\"]
# Not `a**/b`, which git 2.39 matches against its own manual.
GLOBS = ["*", "**", "*.o", "a*", "?", "??", "[ab]", "[!a]*", "[[:digit:]]", "[a", "**b"]
GLOBS += ["\\#a", "\\!a", "\\[a]", "a\\ ", "a\\\\", "[A-Z].o"]


def ignore_file(chance):
    lines = []
    for _ in range(chance.randint(1, 6)):
        parts = chance.choices(
            NAMES[:3] * 3 + NAMES + GLOBS + GLOBS[:3], k=chance.choice([1, 1, 2, 3])
        )
        start = chance.choice(["", "", "", "!", "/", "!/"])
        lines.append(start + "/".join(parts) + chance.choice(["", "", "", "/", "  ", "\r"]))
    return (chance.choice(["", "", "\ufeff"]) + "\n".join(lines)).encode()


def random_files(chance, base=""):
    found = {f"{base}.gitignore": ignore_file(chance)} if chance.random() < 0.6 else {}
    for name in sorted({*chance.sample(NAMES[:3], 2), *chance.sample(NAMES, 2)}):
        is_folder = base.count("/") < 3 and name in NAMES[:4] and chance.random() < 0.6
        found |= random_files(chance, f"{base}{name}/") if is_folder else {base + name: b""}
    return found


def test_random_checkouts_agree_with_git(tmp_path):
    chance, left_out = random.Random(17), 0
    for _ in range(int(os.environ.get("ROUNDS", 40))):
        shutil.rmtree(top := tmp_path / "top", ignore_errors=True)
        made = random_files(chance)
        git(write_files(top, made), "init", "--template=")
        tracked = chance.choices(sorted(made), k=3)
        git(top, "add", "--force", "--", *tracked)
        for folder in {"", os.path.dirname(tracked[0])}:
            listed = git(
                top / folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard"
            )
            expected = set(os.fsdecode(listed).split("\0")) - {""}
            assert files(top / folder) == expected, {n: t for n, t in made.items() if t}
        left_out += len(made) - len(files(top))
    assert left_out > 100


def test_leftovers_change_nothing(tmp_path):
    top = checkout(tmp_path, {".gitignore": "*.o\nbuild/\n*.pyc\n", "p/a.c": "", "p/blob.o": ""})
    clean = tree(top / "p")
    write_files(top, {"p/sel.o": "", "p/build/lib/a.py": "", "p/__pycache__/a.pyc": ""})
    os.mkfifo(top / "p/build/pipe")
    assert tree(top / "p") == clean and set(clean) == {"a.c", "blob.o"}


def test_the_users_own_lists_do_not_count(tmp_path, monkeypatch):
    top = checkout(tmp_path / "top", {"a": ""})
    write_files(top, {".git/info/exclude": "local", "local": "", "global": ""})
    write_files(tmp_path, {"git/ignore": "global", ".gitignore": "*"})
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    assert files(top) == {"a", "local", "global"}


def test_a_folder_that_git_does_not_look_into_is_taken_whole(tmp_path):
    release = write_files(tmp_path / "release", {".gitignore": "configure", "configure": ""})
    assert files(release) == {".gitignore", "configure"}
    top = checkout(tmp_path / "top", {".gitignore": "build\n*.so\n"})
    write_files(top, {"build/lib/a.so": "", "venv/.gitignore": "*", "venv/a.so": ""})
    assert files(top / "build") == {"lib/a.so"}
    assert files(top / "venv") == {".gitignore", "a.so"}


def test_exclude_comes_before_git(tmp_path):
    top = checkout(tmp_path, {".gitignore": "gen/\n*.h\n", "docs/a": "", "src/docs/b": ""})
    write_files(top, {"gen/a.h": "", "version.h": "", "other.h": ""})
    assert files(top, "/docs", ".*", "!gen/", "!version.h") == {
        "src/docs/b",
        "gen/a.h",
        "version.h",
    }


def test_submodules_and_work_trees_have_their_own_rules(tmp_path):
    checkout(tmp_path / "inner", {".gitignore": "*.o", "kept.o": "", "a.txt": ""})
    top = checkout(tmp_path / "top", {".gitignore": "*.txt", "kept.txt": ""})
    git(top, "submodule", "add", "../inner", "sub")
    git(top, "commit", "-m", "second")
    write_files(top, {"sub/stale.o": "", "sub/new.txt": ""})
    inner = {f"sub/{name}" for name in (".gitignore", "kept.o", "a.txt", "new.txt")}
    assert files(top) == {".gitignore", ".gitmodules", "kept.txt", *inner}
    git(top, "worktree", "add", "../second")
    write_files(tmp_path / "second", {"stale.txt": ""})
    assert set(tree(tmp_path / "second")) == {".gitignore", ".gitmodules", "kept.txt", "sub"}


@pytest.mark.parametrize("hashing", ["sha1", "sha256"])
def test_each_form_of_index_is_read_or_named(tmp_path, hashing):
    tracked = {".gitignore": "*.o", f"{'long' * 50}/a.o": "", "z.o": ""}
    top = checkout(tmp_path, tracked, f"--object-format={hashing}")
    write_files(top, {"stale.o": ""})
    for version in "234":
        git(top, "update-index", "--index-version", version)
        assert files(top) == set(tracked)
    git(top, "update-index", "--split-index")
    with pytest.raises(InputError, match="index is split"):
        files(top)
    (top / ".git/index").write_bytes((top / ".git/index").read_bytes()[:30])
    with pytest.raises(InputError, match="cannot tell which files git tracks"):
        files(top)


def test_add_leaves_out_the_repository_and_what_it_ignores(empty_store, tmp_path):
    top = checkout(tmp_path / "top", {".gitignore": ".env\n*.so\n", "data": ""})
    write_files(top, {".env": "secret", "install/a.so": ""})
    done = empty_store("add", top, "--name", "a", "--version", "1")
    assert set(os.listdir(done.stdout.strip())) == {".store", ".gitignore", "data"}
    assert "git ignores: .env, install/a.so" in done.stderr
    done = empty_store("add", top / "install", "--name", "b", "--version", "1")
    assert "a.so" in os.listdir(done.stdout.strip())
