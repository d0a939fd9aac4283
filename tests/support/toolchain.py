"""The imported toolchain, kept between runs in ~/.cache/store-tests. Delete that to import anew."""

import os
import sys
from importlib.metadata import distributions
from pathlib import Path

from derivations import canonical
from derivations.catalogue import Catalogue
from derivations.file_hashing import file_digest
from derivations.plan.plan_builds import plan
from store.base import disk, file_locks
from store.objects.generated_trees import lay_out
from store.objects.local_store import Store
from store.objects.store_path import list_paths
from tests.support.driver import REPOSITORY, Driver

NAMES = ("gcc", "python3", "make", "cmake", "ninja")
# import-linter holds that what makes a path imports none of these. Recipes count by their ids.
_NO_EFFECT = (
    *(f"store/{n}/" for n in ("audit", "commands", "doctor", "explain", "gc", "lock", "verify")),
    "store/history/",
    "store/scan/",
    "derivations/catalogue/",
)


def toolchain_key(repository=REPOSITORY):
    """A digest of all that could change the imported bytes: recipes, our code and its libraries."""
    tops = (repository / top for top in ("derivations", "sandbox", "store"))
    files = (file for top in tops for file in top.rglob("*") if file.is_file())
    code = {
        name: file_digest(str(file))
        for file in files
        if not (name := str(file.relative_to(repository))).startswith(_NO_EFFECT)
        and "__pycache__" not in file.parts
    }
    ids = [step.id for step in plan(Catalogue([]), NAMES)]
    libraries = sorted({f"{found.name} {found.version}" for found in distributions()})
    return canonical.digest("toolchain", [code, ids, libraries, sys.version])


def seed(root, cache, scratch):
    """Give the store `root` the toolchain, unless another worker of this run has done so."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "store-tests").expanduser()
    with file_locks.locked(f"{home}/lock"):
        if not root.exists():
            kept = home / "toolchain" / toolchain_key()
            for old in set(kept.parent.glob("*")) - {kept}:
                disk.remove_tree(str(old))
            store = Driver(kept, cache, scratch)
            # Runs share its files, so a faulty test may have written into one.
            with store.start("verify") as verify:
                verify.communicate()
            if verify.returncode:
                disk.remove_tree(str(kept))
            store("realise", *NAMES)
            link_paths(kept, root)


def link_paths(source, target):
    """Hard links, but with sites rewritten for `target`, as an import there would leave them."""
    old, new = Store(str(source)), Store(str(target))
    for path in old.closure(list_paths(old.root)):
        with new.scratch() as scratch, new.making(path.path):
            files = {name: old.pool.original(path, name) for name in path.tree}
            lay_out(path.tree, files.get, f"{scratch}/out")
            new.register(f"{scratch}/out", path.manifest, path.tree)
    old.close()
    new.close()
