"""Copy a cache, or some closures of it, to another. Signatures stay, and one can be added."""

from collections.abc import Sequence

import msgspec

from store.base.units import count_text
from store.cache.contents import write_contents
from store.cache.inventory import Inventory, Problem, Stored
from store.cache.keys import SigningKey, key_id, load_signing_key, load_trusted
from store.cache.leases import leased
from store.cache.moving import move_content
from store.cache.notes import note_signer, write_name, write_stamp
from store.cache.opening import open_transport, open_writable
from store.cache.packing import Packer
from store.cache.records import (
    Kind,
    Layout,
    SignedVerdict,
    content_of,
    create_cache,
    layouts_of,
    record_name,
    with_layouts,
    write_moved,
    write_signed,
)
from store.cache.transport import Writable
from store.cache.verdicts import recency
from store.context import Context
from store.objects.workspace import clear_leftovers


class Copied(msgspec.Struct, frozen=True, rename="kebab"):
    """`copied` are the paths that got a record, and `present` those that needed none."""

    copied: list[str]
    present: list[str]
    bytes_sent: int
    # What could not be copied.
    problems: list[Problem]


def copy(
    context: Context,
    source: str,
    target: str,
    names: Sequence[str] = (),
    trust: Sequence[str] = (),
    key: str = "",
) -> Copied:
    """Copy `names` and all they need, or else all that the public key files `trust` have signed.

    The secret `key` signs each as well, so a copy of a cache to itself adds a key to it.
    What `target` has stays. Raises CacheError.
    """
    keys = load_trusted(trust or context.settings.trusted_keys)
    signing = load_signing_key(key) if key else None
    cache = open_writable(target, context.settings)
    theirs = Inventory(context, open_transport(source, context.settings, context), keys)
    subjects = theirs.subjects(names)
    create_cache(cache)
    with leased(context, cache, "push"):
        clear_leftovers(context.store.own_state)
        own = {key_id(signing.public_key()): signing.public_key()} if signing else {}
        job = _Copy(context, theirs, cache, Inventory(context, cache, keys | own), signing)
        job.run(subjects)
        write_contents(cache)
    asked = {subject for _, subject in subjects}
    unread = [p for p in theirs.problems if not names or any(s in p.object for s in asked)]
    present = sorted(job.whole - job.written)
    return Copied(sorted(job.written), present, cache.bytes_sent, [*unread, *job.problems])


class _Copy:
    def __init__(
        self,
        context: Context,
        theirs: Inventory,
        cache: Writable,
        ours: Inventory,
        key: SigningKey | None,
    ) -> None:
        self._context, self._theirs, self._ours = context, theirs, ours
        self._cache, self._key = cache, key
        self._packer = Packer(context, cache)
        self.problems: list[Problem] = []
        # The paths that the target now holds with their closures, and those that got a record.
        self.whole: set[str] = set()
        self.written: set[str] = set()
        self._sound = {
            stored.name: stored
            for kind in ours.records.values()
            for own in kind.values()
            for stored in own
            if self._packer.holds(*layouts_of(stored.record))
        }

    def run(self, subjects: Sequence[tuple[Kind, str]]) -> None:
        records = [stored for subject in subjects for stored in self._wanted(*subject)]
        if foreign := [s for k, s in subjects if k == "paths" and not self._wanted(k, s)]:
            self._context.reporter.warn(
                f"no trusted key has signed {count_text(len(foreign), 'path')}, such as "
                f"{foreign[0]}; those are left out"
            )
        lacking = [stored for stored in records if stored.name not in self._sound]
        moves = move_content(self._context, self._theirs.cache, self._packer, lacking)
        for stored in records:
            if there := self._sound.get(stored.name):
                self._keep(stored, there)
            elif isinstance(moved := next(moves)[1], Problem):
                self.problems.append(moved)
            elif self._has_closure(stored):
                self._write(stored, moved)
                self._add_signature(stored, moved)
        self._copy_notes()

    def _wanted(self, kind: Kind, subject: str) -> list[Stored]:
        """Other keys' records come along if they add no content, since others may trust those."""
        records = self._theirs.of(kind, subject)
        contents = [content_of(stored.record) for stored in records if stored.trusted]
        return [s for s in records if kind == "verdicts" or content_of(s.record) in contents]

    def _keep(self, stored: Stored, there: Stored) -> None:
        if isinstance(stored.record, SignedVerdict) and isinstance(there.record, SignedVerdict):
            if recency(stored.record) > recency(there.record):
                self._write(stored, ())
        elif content_of(stored.record) == content_of(there.record):
            if self._has_closure(stored):
                self._add_signature(stored, layouts_of(there.record))
        elif stored.kind == "paths":
            self.whole.add(stored.subject)
            text = f"{stored.subject} has other content in {self._cache.label}, and stays so"
            self._context.reporter.warn(text)

    def _has_closure(self, stored: Stored) -> bool:
        if not stored.manifest:
            return True
        for used in stored.manifest.references:
            if used.path not in self.whole and not self._ours.is_trusted("paths", used.path):
                text = f"{stored.subject} needs {used.path}, which was not copied"
                hint = "push that to the cache, or trust its key"
                self.problems.append(Problem(stored.name, "cache-incomplete", text, hint))
                return False
        self.whole.add(stored.subject)
        return True

    def _write(self, stored: Stored, layouts: Sequence[Layout]) -> None:
        if stored.kind == "paths":
            note_signer(self._cache, stored.subject, stored.signer)
            self.written.add(stored.subject)
        write_moved(self._cache, stored.name, stored.signed, layouts)

    def _add_signature(self, stored: Stored, layouts: Sequence[Layout]) -> None:
        # A verdict is its auditor's own word.
        if not self._key or stored.kind == "verdicts":
            return
        name = record_name(stored.kind, stored.subject, key_id(self._key.public_key()))
        records = self._wanted(stored.kind, stored.subject)
        is_signed = name in self._sound or any(other.name == name for other in records)
        if stored is records[0] and not is_signed:
            record = with_layouts(stored.record, layouts)
            write_signed(self._cache, stored.kind, stored.subject, record, self._key)
            if stored.kind == "paths":
                self.written.add(stored.subject)

    def _copy_notes(self) -> None:
        """Of two caches' names, that of the later push counts."""
        theirs, ours = self._theirs, self._ours
        for name, path in theirs.names.items():
            old = ours.names.get(name, "")
            is_later = old not in ours.paths or theirs.pushed(path) > ours.pushed(old)
            if path in self.whole and old != path and is_later:
                write_name(self._cache, name, path)
        for path in theirs.revisions:
            if path in self.whole and theirs.pushed(path) > ours.stamps.get(path, 0):
                write_stamp(self._cache, path, theirs.pushed(path))
