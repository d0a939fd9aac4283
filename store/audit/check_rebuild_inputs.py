"""Check the two things that an audit's rebuild does not make itself, and so must not just trust.

Those are the archives of git commits, which no digest in a recipe covers, and the files of its
dependencies, which the original build read too.
"""

import os

from derivations.derivation import Step
from derivations.graph_walk import dependencies_first
from store.audit.results import Result, damage_found
from store.base.cache_directory_layout import commit_archive
from store.context import Context
from store.errors import CancelledError, StoreError
from store.fetch.git import fetch_commit
from store.verify.read_store_path_files import damage_in


class RebuildInputs:
    def __init__(self, context: Context) -> None:
        self._context = context
        # By relative path: why a rebuild that matches would prove nothing.
        self.doubts: dict[str, str] = {}
        # By relative path: the result of each dependency whose files are damaged.
        self.damaged: dict[str, Result] = {}
        # For each step that has been rehashed, the damaged packages of its run-time closure.
        self._damaged_below: dict[Step, set[str]] = {}

    def fetch_commits(self, step: Step) -> list[str]:
        """Fetch the git commits that the build `step` uses from upstream, even if they are cached.

        Each failure is noted in `doubts`. Returns the archives that the download cache then lacks.
        """
        lacking = []
        for origin in step.sources:
            if not origin.source.git or origin.host:
                continue
            try:
                fetch_commit(self._context, origin.addresses, origin.source.commit, anew=True)
            except CancelledError:
                raise
            except StoreError as error:
                self.doubts[step.path] = (
                    "it reproduces from a cached archive, but only the builder says that "
                    f"this is the recipe's commit: {error.message}"
                )
                name = commit_archive(origin.source.commit)
                lacking.append(f"{self._context.settings.cache}/downloads/{name}")
        return [archive for archive in lacking if not os.path.exists(archive)]

    def damaged_dependencies(self, step: Step) -> list[str]:
        """Rehash what the build of `step` sees, and return the names of the damaged packages."""
        known = self._damaged_below

        def unknown(steps: list[Step]) -> list[Step]:
            return [needed for needed in steps if needed not in known]

        direct = [*step.needs("run"), *step.real_build.needs("run", "build", "base")]
        for needed in dependencies_first(unknown(direct), lambda user: unknown(user.needs("run"))):
            self._rehash(needed.path)
            own = {needed.name} if needed.path in self.damaged else set()
            known[needed] = own.union(*(known[below] for below in needed.needs("run")))
        return sorted(set[str]().union(*(known[needed] for needed in direct)))

    def _rehash(self, relative: str) -> None:
        store = self._context.store
        # A path that the store lacks was rebuilt by this audit.
        if not (path := store.peek(relative)):
            return
        # A build sees no file that was added to a path, and none that was generated for it.
        damage = [d for d in damage_in(path, own=path.root == store.root) if d.file in path.tree]
        if damage:
            reason = f"{path.location} is not what its own manifest says"
            method, differences = path.manifest.provenance.method, damage_found(damage)
            self.damaged[relative] = Result(
                path.name, relative, method, "mismatch", reason, differences=differences
            )
