"""A build that gets an earlier build's trees, changed, sees what it would see in new ones."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from store.base.disk import remove_tree
from store.objects.generated_trees import DIRECTORY, file_node
from store.objects.local_store import Store
from store.views.hard_link_trees_for_sandboxes import SandboxTrees
from tests.support.driver import COMMAND, Driver
from tests.support.stores import seed
from tests.support.users import as_user

USER = 4321
# What each package has below share/t. Between them, one name is a file, a directory and a link.
FILES = {
    "one": "mkdir b gone; echo one | tee b/one gone/file same >thing",
    "two": "mkdir -p a thing/deep; echo two | tee a/two thing/deep/file >same",
    "three": "mkdir b; ln -s b thing; echo one >same; chmod +x same; echo $out >b/site",
    "large": "mkdir large; touch large/{1..120}",
}
# Not sorted, since the order of a directory must not show either.
LOOK = r"""
    places="/usr/share/t /usr/.store /store/generated /store/pkg"
    {
        find $places -path /store/pkg/shell -prune -o -path $out -o -printf '%p %y %m %T@ %l\n'
        find /usr/share/t /store/pkg/*/*/share/t -type f -exec cat {} + || true
        ls -f /usr /usr/share
    } | tr -d _ >/tmp/seen
    for place in $places /store/pkg/*/; do touch $place/new && exit 1; done
    mv /tmp/seen $out/seen-$(basename $(dirname $out))
"""
LOOKS = [["one"], ["two", "large"], ["three"], ["one", "large"], ["two"]]


@pytest.fixture
def directory():
    """A directory that another user may enter, which pytest's own are not."""
    os.chmod(made := tempfile.mkdtemp(), 0o777)
    yield Path(made)
    remove_tree(made)


def test_a_changed_tree_is_like_a_new_one_for_a_user_who_is_not_root(store, directory):
    def realise(root, *names):
        own = Driver(directory / root, directory / "cache", directory)
        user = as_user(USER, USER) if os.geteuid() == 0 else []
        command = [*user, *COMMAND, "realise", *names, "-j2", "--reference", directory / "tools"]
        options = {"env": own.environment(), "cwd": directory, "text": True}
        done = subprocess.run(list(map(str, command)), capture_output=True, **options)
        assert done.returncode == 0, done.stderr
        paths = map(Path, done.stdout.splitlines())
        return [file.read_text() for path in paths for file in path.glob("seen-*")]

    seed(store, directory / "tools", "shell")
    writer = Driver(directory / "used", directory / "cache", directory)
    for name, script in FILES.items():
        writer.recipe(name, f"mkdir -p $out/share/t; cd $out/share/t; {script}")
    names = [f"look{number}" for number in range(len(LOOKS))]
    for name, requires in zip(names, LOOKS, strict=True):
        writer.recipe(name, LOOK, requires=requires)

    used = realise("used", *names)
    realise("fresh", *FILES)
    assert used == [seen for name in names for seen in realise("fresh", name)]
    assert len(used) == len(names) and "/store/pkg/two//share/t/thing/deep/file f 444" in used[1]
    views = [len(os.listdir(directory / root / ".store/views")) for root in ("used", "fresh")]
    assert views[0] < views[1]


def plan(names):
    return {name: file_node(name.encode()) for name in names}


def test_a_tree_changes_only_while_no_build_has_it_and_the_last_is_cached(tmp_path):
    trees, common = SandboxTrees(Store(str(tmp_path))), list("abcdef")
    with trees.view(plan, [*common, "first"]) as first:
        inode = os.stat(f"{first}/a").st_ino
        with trees.view(plan, [*common, "second"]) as second:
            assert set(os.listdir(first)) ^ set(os.listdir(second)) == {"first", "second"}
    with trees.view(plan, [*common, "third"]) as third:
        assert sorted(os.listdir(third)) == [*common, "third"]
        assert os.stat(f"{third}/a").st_ino == inode
    trees.close()
    with SandboxTrees(Store(str(tmp_path))).view(plan, [*common, "third"]) as cached:
        assert "/.store/views/" in cached and os.stat(f"{cached}/a").st_ino == inode


def test_a_tree_that_grows_and_shrinks_is_always_like_a_new_one(tmp_path):
    def seen(trees, files):
        with trees.temporary("kind", files) as top:
            paths = list(Path(top).rglob("*"))
            return {
                path.relative_to(top): (path.is_file() and path.read_text(), path.stat().st_mtime)
                for path in paths
            }

    used, kept = SandboxTrees(Store(str(tmp_path))), plan(["a/kept", "b"])
    for more in (
        {},
        plan(["a/new", "c/deep/new"]),
        plan(["a/new", "c/deep/new"]) | {"b": file_node(b"changed")},
        plan(["a/new", "c/deep/new", "b/file"]) | {"b": DIRECTORY},
        plan(["c/other"]),
        {},
    ):
        assert seen(used, kept | more) == seen(SandboxTrees(Store(str(tmp_path))), kept | more)
