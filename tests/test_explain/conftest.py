import pytest

from store import api
from tests.support.driver import write_files
from tests.support.stores import seed

PATCH = "--- a/text\n+++ b/text\n@@ -1 +1 @@\n-plain\n+{}\n"


class Stack:
    """app needs left and right, both need middle, and that needs deep. tool builds app."""

    def __init__(self, store):
        self.store = store
        toml = 'patches = ["first.patch", "fix.patch"]\nlicense = "MIT OR Apache-2.0"'
        folder = store.recipe("deep", "cp text $out/deep", files={"text": "plain\n"}, toml=toml)
        write_files(folder, {"first.patch": "--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+new\n"})
        self.patch("mended")
        store.recipe("middle", requires=["deep"], toml="[options]\nfast = false")
        store.recipe("left", requires=["middle"], toml='license = "Ours, all rights reserved"')
        store.recipe("right", requires=["middle"], toml='license = "bsd-3-clause"')
        store.recipe("tool", requires=["deep"])
        store.recipe("app", "echo 1 >$out/app", requires=["left", "right"], tools=["tool"])

    def patch(self, word):
        write_files(self.store.recipes / "deep", {"fix.patch": PATCH.format(word)})

    def call(self, function, *names, overrides=(), settings=None, **options):
        with self.store.context(**settings or {}) as context:
            return function(context, api.Request(list(map(str, names)), "", overrides), **options)

    def realise(self, name="app", **options):
        return self.call(api.realise, name, **options)[0]


@pytest.fixture
def planned(empty_store):
    return Stack(empty_store)


@pytest.fixture
def stack(store, new_store):
    """Realised, in a store of its own."""
    stack = Stack(new_store())
    seed(store, stack.store.root, "app", "tool", "shell")
    stack.app = stack.realise()
    return stack
