"""Refuse to push or publish what may be private: hand edits, untracked files, or a signing key."""

import os
from collections.abc import Iterable, Sequence
from typing import Protocol

import msgspec
from blake3 import blake3

from derivations.catalogue import is_built_in
from derivations.derivation import Origin, Step
from derivations.errors import InputError
from derivations.recipes.recipe import Source
from derivations.sources.git_ignore import FileFilter
from derivations.sources.hash_local_files import HostInput, read_directory
from store.base import disk
from store.base.files_with_format_version import read_record, write_record
from store.errors import StoreError
from store.objects.local_store import Store
from store.objects.store_path import StorePath
from store.objects.store_path_syntax import id_of

FORMAT = 1
_MOST_LISTED = 20


class _Reporter(Protocol):
    def event(self, subject: str, text: str) -> None: ...


class _Untracked(msgspec.Struct, frozen=True):
    """The files of one source directory that git did not track. Names need not be UTF-8."""

    directory: bytes
    exclude: tuple[str, ...]
    files: list[bytes]
    resolve_links: bool = False


class _Note(msgspec.Struct, frozen=True):
    format: int
    sources: list[_Untracked]


def note_untracked(store: Store, step: Step) -> None:
    """Record the local source files of the build `step` that git does not track.

    The path may be pushed later by its store path, when no recipe can name its sources any more.
    """
    sources = []
    for origin in _directories(step):
        source = origin.source
        try:
            files: Iterable[str] = _read(source.path, source).untracked
        except InputError:
            # A checkout whose index cannot be read still builds.
            files = origin.host.files if origin.host else ()
        if names := list(map(os.fsencode, files)):
            directory = os.fsencode(os.path.realpath(source.path))
            sources.append(_Untracked(directory, source.exclude, names, source.resolve_links))
    if sources:
        write_record(note_file(store.root, step.path), _Note(FORMAT, sources))
    else:
        disk.remove_tree(note_file(store.root, step.path))


def note_file(root: str, path: str) -> str:
    return f"{root}/.store/untracked/{id_of(path)}"


def require_shippable(closure: Sequence[StorePath], steps: Sequence[Step], action: str) -> None:
    """Raise StoreError if a path holds hand edits, or was built from files that git does not track.

    `steps` are the planned builds of those in `closure` that have recipes. `action` is a word for
    the message, such as "pushed".
    """
    planned = {step.path: step for step in steps}
    for path in closure:
        _require_clean(path, action)
    for path in closure:
        step = planned.get(path.path)
        files = _untracked(step) if step else _still_untracked(path)
        _require_none(path.name, files, action)


def require_shippable_sources(steps: Sequence[Step], reporter: _Reporter) -> None:
    """Raise StoreError if the sources of the builds `steps` may be too private to upload.

    Those are development checkouts and untracked files. A source outside git is listed as well.
    """
    for step in steps:
        if step.derivation.develop:
            problem = f"{step.name} is a development checkout, so its sources cannot be sent"
            hint = f"put the change in its source, and run `store develop {step.name} --stop`"
            raise StoreError("touched", problem, hint)
        _require_none(step.name, _untracked(step), "sent")
    for step in steps:
        for origin in _directories(step):
            if origin.host and not FileFilter.of(origin.source.path).rules:
                names = "".join(f"\n  {name}" for name in origin.host.files)
                text = f"git does not track {origin.source.path}; sending all its files:{names}"
                reporter.event(step.name, text)


def require_without_key(closure: Sequence[StorePath], key: bytes) -> None:
    """Raise StoreError if a package in `closure` has a file equal to the private signing `key`."""
    digest = blake3(key).hexdigest()
    for path in closure:
        for name, entry in path.tree.items():
            if entry.value == digest:
                problem = f"{path.location}/{name} is the key that would sign it, so it is not sent"
                raise StoreError("secret", problem, "build that package again without the key")


def _require_clean(path: StorePath, action: str) -> None:
    if path.manifest.provenance.touched:
        hint = "put the change in the recipe, and build it again from the start"
        how = "touched by hand"
        if path.manifest.derivation.develop:
            hint = f"put the change in its source, and run `store develop {path.name} --stop`"
            how = "built from a development checkout"
        problem = f"{path.location} was {how}, so it cannot be {action} as a clean build"
        raise StoreError("touched", problem, hint)


def _require_none(name: str, files: Sequence[str], action: str) -> None:
    if files:
        listed = "".join(f"\n  {file}" for file in files[:_MOST_LISTED])
        if len(files) > _MOST_LISTED:
            listed += f"\n  and {len(files) - _MOST_LISTED} more"
        raise StoreError(
            "untracked",
            f"{name} cannot be {action}, as its source has files that git does not track:{listed}",
            'to send one, `git add` it or name it in the source, as in exclude = ["!NAME"] '
            "(for what a link leads to, name the link); "
            'to leave it out, write exclude = ["NAME"] or, in a checkout, ignore it in .gitignore, '
            "and realise the package again",
        )


def _directories(step: Step) -> list[Origin]:
    """Return the source directories of `step` on this machine, except the built-in ones."""
    own = (origin for origin in step.sources if origin.input.kind == "folder" and origin.host)
    here = (o for o in own if os.path.isabs(o.source.path) and os.path.isdir(o.source.path))
    return [origin for origin in here if not is_built_in(origin.source.path)]


def _untracked(step: Step) -> list[str]:
    sources = (origin.source for origin in _directories(step))
    return [
        f"{os.path.realpath(s.path)}/{name}" for s in sources for name in _read(s.path, s).untracked
    ]


def _still_untracked(path: StorePath) -> list[str]:
    hint = "name the package by its recipe"
    note = read_record(note_file(path.root, path.path), _Note, "note of files", FORMAT, hint)
    if not note:
        return []
    files: list[str] = []
    for source in note.sources:
        directory, chosen = os.fsdecode(source.directory), set[str]()
        if os.path.isdir(directory):
            now = _read(directory, source)
            chosen = now.tree.keys() - set(now.untracked)
        files += (f"{directory}/{n}" for n in map(os.fsdecode, source.files) if n not in chosen)
    return files


def _read(directory: str, source: Source | _Untracked) -> HostInput:
    return read_directory(
        directory,
        resolve_links=source.resolve_links,
        file_filter=FileFilter.of(directory, source.exclude),
        hash_files=False,
        find_untracked=True,
    )
