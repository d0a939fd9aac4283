"""The build tree of a development checkout, which is kept from one build to the next.

It lies in `.store/kept/<platform>/<name>@develop-<digest of the checkout's place>`.
"""

import contextlib
import json
import os
from typing import TYPE_CHECKING

import msgspec

from derivations import canonical
from derivations.derivation import Step
from derivations.file_hashing import file_digest
from derivations.plan.development_checkouts import checkout_of
from store.base import disk
from store.build.record_source_files import Listing, listing_of, write_json
from store.context import Context
from store.errors import StoreError

if TYPE_CHECKING:
    from store.stage.build_inputs import Build

FORMAT = 1


class State(msgspec.Struct):
    format: int = FORMAT
    # A digest of all that the script sees, but for the checkout.
    key: str = ""
    # What `build/src` has of the checkout.
    staged: Listing = {}
    # The checkout when the script last succeeded here, and its content digest.
    built: Listing = {}
    digest: str = ""


class KeptTree:
    def __init__(self, context: Context, step: Step) -> None:
        self._context, self._step = context, step
        self.origin = checkout_of(step)
        place = canonical.digest("checkout", os.fsencode(self.origin.source.path).hex())[:8]
        self.name = f".store/kept/{step.derivation.platform.name}/{step.name}@develop-{place}"
        self.directory = f"{context.store.root}/{self.name}"
        self.build = f"{self.directory}/build"
        self.now = listing_of(self.origin.host.tree) if self.origin.host else {}
        self._state = State()

    def locked(self) -> contextlib.AbstractContextManager[None]:
        """Return the lock that must be held while the build tree is changed."""
        self._context.store.hold(self.name)
        waiting = self._context.waiting(self._step.name, "another build of its checkout")
        return self._context.store.making(canonical.digest("kept", self.name), waiting)

    def read(self) -> State:
        with contextlib.suppress(FileNotFoundError, ValueError):
            state = msgspec.convert(
                json.loads(disk.read_bytes(f"{self.directory}/about.json")), State
            )
            if state.format == FORMAT:
                return state
        return State()

    def update(self, build: "Build", clean: bool) -> dict[str, str] | None:
        """Copy the checkout's edits into the build tree, and return the script's extra variables.

        Returns None if the tree cannot be used. `build` is then empty, for the caller to stage.
        """
        state, key = self.read(), self._key(build)
        changed = [name for name, value in self.now.items() if state.staged.get(name) != value]
        # Without it, a tree that a kill leaves half changed is not used again.
        disk.remove_tree(f"{self.directory}/about.json")
        if why := "--clean asks for it" if clean else self._why_afresh(state, key, changed):
            if state.key:
                self._context.reporter.event(self._step.name, f"starting afresh, as {why}")
            disk.remove_tree(self.build)
            os.makedirs(f"{self.build}/home")
            self._state = State(key=key, staged=self.now)
            return None
        for name in changed:
            self._copy(name)
        self._state = msgspec.structs.replace(state, staged=self.now)
        variables = {"RESUMED": "1"}
        if state.digest:
            added = self.now.keys() - state.built.keys()
            variables |= {"REBUILD": "1", "FILES_ADDED": "1" if added else ""}
        return variables

    def save(self, succeeded: bool = False) -> None:
        """Record that the checkout's build tree is up to date, and if its build `succeeded`."""
        if succeeded:
            self._state.built, self._state.digest = self.now, self.origin.input.digest
        # This also renews the directory's time, by which gc judges it.
        write_json(f"{self.directory}/about.json", self._state)

    def _key(self, build: "Build") -> str:
        others = tuple(source for source in build.derivation.sources if source != self.origin.input)
        return build.with_fields(sources=others).key()

    def _why_afresh(self, state: State, key: str, changed: list[str]) -> str:
        if state.key != key or not os.path.isdir(f"{self.build}/src"):
            return "its recipe or a dependency has changed"
        if os.path.exists(f"{self.build}/failed-patches"):
            return "a patch did not apply"
        for name, value in state.staged.items():
            # Build tools leave what they made from it, and would install that.
            if (value[:3] == "dir") != (
                self.now.get(name, "")[:3] == "dir"
            ) or name not in self.now:
                return f"{name} is gone"
        patches = b"".join(disk.read_bytes(patch.source.path) for patch in self._step.patches)
        for name in changed:
            if os.fsencode(f"/{name}") in patches:
                return f"a patch changes {name}"
            if len(self._step.sources) > 1 and self._is_covered(name, state.staged.get(name, "")):
                return f"another source may replace {name}"
        return ""

    def _is_covered(self, name: str, staged: str) -> bool:
        file = f"{self.build}/src/{name}"
        return os.path.isfile(file) and file_digest(file) != staged.partition(" ")[2]

    def _copy(self, name: str) -> None:
        assert self.origin.host
        entry, target = self.origin.host.tree[name], f"{self.build}/src/{name}"
        # The build may have left a link here, and that must not lead us out of the tree.
        if os.path.realpath(os.path.dirname(target)) != os.path.normpath(
            f"{os.path.realpath(self.build)}/src/{os.path.dirname(name)}"
        ):
            raise StoreError("input-changed", f"{target} lies behind a link", "run again")
        if entry.kind == "dir":
            return os.makedirs(target, exist_ok=True)
        disk.remove_tree(target)
        if entry.kind == "link":
            return os.symlink(entry.value, target)
        source = self.origin.host.files[name]
        disk.copy_file(source, target, 0o755 if entry.kind == "exec" else 0o644)
        # Newer than all that was built from it.
        os.utime(target)
        if file_digest(target) != entry.value:
            raise StoreError("input-changed", f"{source} changed after it was hashed", "run again")
