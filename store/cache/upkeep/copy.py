"""Copy a cache, or some packages of it, to another. Signatures stay, and one can be added."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import msgspec

from derivations.graph_walk import by_height
from store.base.units import count_text
from store.cache.errors import untrusted
from store.cache.format.audit_verdicts import recency
from store.cache.format.contents_list_for_http import write_object_list
from store.cache.format.push_history import History, Push
from store.cache.format.push_history_files import history_of, read_summary, write_summary
from store.cache.format.signed_records import (
    Kind,
    Layout,
    Signed,
    SignedVerdict,
    create_cache,
    note_signer,
    record_name,
    write_envelope,
    write_signed,
)
from store.cache.format.signing_keys import SigningKey, key_id, load_signing_key, load_trusted
from store.cache.format.write_packs import Packer
from store.cache.transports.base_class_and_directory import Writable
from store.cache.transports.open_by_address import open_transport, open_writable
from store.cache.transports.push_and_prune_locks import leased
from store.cache.upkeep.read_all_metadata import Inventory, Problem, StoredRecord
from store.cache.upkeep.repacking import move_content
from store.context import Context
from store.objects.process_work_directory import clear_leftovers


class Copied(msgspec.Struct, frozen=True, rename="kebab"):
    """The result of copying a cache: the paths that were `copied`, and those already `present`."""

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
    """Copy `names` and their dependencies, or else all, from the cache `source` to `target`.

    Only what the public key files `trust` have signed is copied, and what `target` has stays. The
    secret `key` signs each too, so copying a cache to itself adds a signature. Raises CacheError.
    """
    keys = load_trusted(trust or context.settings.trusted_keys)
    signing = load_signing_key(key) if key else None
    cache = open_writable(target, context.settings)
    theirs = Inventory(context, open_transport(source, context.settings, context), keys)
    subjects = theirs.subjects(names)
    for path in theirs.resolve(names):
        if theirs.has(path) and not theirs.is_trusted("paths", path):
            raise untrusted(f"{path} in {theirs.cache.label}", theirs.paths[path][0].signer)
    create_cache(cache)
    with leased(context, cache, "push"):
        clear_leftovers(context.store.own_state)
        own = {key_id(signing.public_key()): signing.public_key()} if signing else {}
        job = _Copy(context, theirs, cache, Inventory(context, cache, keys | own), signing)
        job.run(subjects)
        job.copy_histories(names)
        write_object_list(cache)
    unread = theirs.problems_of(subjects) if names else [*theirs.problems, *theirs.lost.values()]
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
        self._sound = {s.name: s for s in ours.all_records if self._packer.holds(s.record)}
        self._writes: dict[tuple[Kind, str], list[Callable[[], None]]] = defaultdict(list)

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
        self._write_records()

    def _write_records(self) -> None:
        """Make the planned writes, many at a time, and each after all that its reader will seek."""

        def write(subject: tuple[Kind, str]) -> None:
            for planned in self._writes[subject]:
                planned()

        self._cache.map(self._context, write, [key for key in self._writes if key[0] != "paths"])
        paths = [path for kind, path in self._writes if kind == "paths"]
        needs = {p: [used.path for used in self._theirs.manifest(p).references] for p in paths}
        for level in by_height(needs):
            self._cache.map(self._context, write, [("paths", path) for path in level])

    def _wanted(self, kind: Kind, subject: str) -> list[StoredRecord]:
        """Return the signed records to copy for `subject`: trusted ones, and any that agree."""
        records = self._theirs.of(kind, subject)
        if kind == "verdicts":
            return records
        trusted = [stored.record for stored in records if stored.trusted]
        return [stored for stored in records if any(map(stored.record.has_content_of, trusted))]

    def _keep(self, stored: StoredRecord, there: StoredRecord) -> None:
        if isinstance(stored.record, SignedVerdict) and isinstance(there.record, SignedVerdict):
            if recency(stored.record) > recency(there.record):
                self._write(stored, ())
        elif stored.record.has_content_of(there.record):
            if self._has_closure(stored):
                self._add_signature(stored, there.record.layouts)
        elif stored.kind == "paths":
            self.whole.add(stored.subject)
            text = f"{stored.subject} has other content in {self._cache.label}, and stays so"
            self._context.reporter.warn(text)

    def _has_closure(self, stored: StoredRecord) -> bool:
        if not stored.manifest:
            return True
        if self._theirs.has_problem(stored.subject, "verdicts"):
            text = f"{stored.subject} is held back, as a verdict on it cannot be read"
            hint = "have that auditor sign the verdict again, or delete the file"
            self.problems.append(Problem(stored.name, "cache-damaged", text, hint))
            return False
        for used in stored.manifest.references:
            if used.path not in self.whole and not self._ours.is_trusted("paths", used.path):
                text = f"{stored.subject} needs {used.path}, which was not copied"
                hint = "push that to the cache, or trust its key"
                self.problems.append(Problem(stored.name, "cache-incomplete", text, hint))
                return False
        self.whole.add(stored.subject)
        return True

    def _write(self, stored: StoredRecord, layouts: Sequence[Layout]) -> None:
        writes = self._writes[stored.kind, stored.subject]
        if stored.kind == "paths":
            writes.append(partial(note_signer, self._cache, stored.subject, stored.signer))
            self.written.add(stored.subject)
        writes.append(partial(write_envelope, self._cache, stored.name, stored.signed, layouts))

    def _add_signature(self, stored: StoredRecord, layouts: Sequence[Layout]) -> None:
        # Only the auditor may sign a verdict.
        if not self._key or stored.kind == "verdicts":
            return
        name = record_name(stored.kind, stored.subject, key_id(self._key.public_key()))
        records = self._wanted(stored.kind, stored.subject)
        is_signed = name in self._sound or any(other.name == name for other in records)
        if stored is records[0] and not is_signed:
            record = stored.record.with_layouts(layouts)
            sign = partial(write_signed, self._cache, stored.subject, record, self._key)
            self._writes[stored.kind, stored.subject].append(sign)
            if stored.kind == "paths":
                self.written.add(stored.subject)

    def copy_histories(self, names: Sequence[str]) -> None:
        """Copy the push history of `names`, or of all names if there are none.

        A push whose paths could not be copied stays behind, so that its name still means a path.
        """
        theirs = self._theirs
        chosen: dict[History, list[Push]] = defaultdict(list)
        for history, push in (found for name in names for found in theirs.pushes_named(name)):
            # The packages of a project also have histories of their own.
            own = (found for path in push.paths for found in theirs.pushes_named(path))
            for other, pushed in ((history, push), *own):
                chosen[other].append(pushed)
        if not names:
            chosen = {history: history.pushes for history in theirs.histories.values()}

        def copy_history(history: History) -> None:
            arrived = (push for push in chosen[history] if self.whole.issuperset(push.paths))
            wanted = set(history.with_ancestors(arrived))
            for push in history.pushes:
                if push in wanted and push.signers:
                    self._copy_push(history.name, push)
            write_summary(self._cache, name := history.name)
            joined = history_of(self._cache, name, read_summary(self._cache, name), theirs.keys)
            if len({push.paths for push in joined.last()}) > 1:
                text = f"{name} has a fork in {self._cache.label}, which its next push will end"
                self._context.reporter.warn(text)

        theirs.old_names.copy_to(self._cache, self._ours.old_names, self.whole.__contains__)
        self._cache.map(self._context, copy_history, list(chosen))

    def _copy_push(self, name: str, push: Push) -> None:
        there, subject = self._ours.envelopes.get(name, {}), f"{name}/{push.id}"
        for signer in push.signers:
            object_name = record_name("history", subject, signer)
            signed = self._theirs.envelopes[name][object_name]
            if isinstance(signed, Signed) and not isinstance(there.get(object_name), Signed):
                write_envelope(self._cache, object_name, signed, ())
        if self._key and push.trusted:
            signer = key_id(self._key.public_key())
            is_there = isinstance(there.get(record_name("history", subject, signer)), Signed)
            if not is_there and signer not in push.signers:
                write_signed(self._cache, subject, push.record, self._key)
