"""List and hash a source file or directory on this machine. Links out of it are followed."""

import os
import stat
from collections.abc import Sequence
from fnmatch import fnmatchcase

import msgspec

from derivations.errors import InputError
from derivations.file_hashing import file_digest, map_files
from derivations.file_tree import DIRECTORY_ENTRY, Entry, Tree
from derivations.sources.exclude_secret_files import is_private, is_signing_key, may_hold_logins
from derivations.sources.git_ignore import FileFilter, IgnoreRules


class HostInput(msgspec.Struct, frozen=True):
    """A source on this machine: the tree that a build gets, and where each of its files lies."""

    tree: Tree
    files: dict[str, str]
    # What a .gitignore file left out.
    ignored: tuple[str, ...] = ()
    # The signing keys and private dotfiles that were left out.
    secrets: tuple[str, ...] = ()
    # The files and links in a checkout that git does not track and the recipe does not name,
    # and such files that a checkout's links bring in. Outside git, those that may hold logins.
    untracked: tuple[str, ...] = ()

    @property
    def left_out(self) -> list[str]:
        """Messages that list the files which were left out as ignored by git, or as secrets."""
        sentences = []
        if self.ignored:
            more = f" and {len(self.ignored) - 3} more" if len(self.ignored) > 3 else ""
            sentences.append(f"left out what git ignores: {', '.join(self.ignored[:3])}{more}")
        if self.secrets:
            kinds = "signing keys, and dotfiles that only their owner can read"
            sentences.append(f"left out {kinds}: {', '.join(self.secrets)}")
        return sentences


def read_directory(
    directory: str,
    *,
    resolve_links: bool = False,
    keep_links: Sequence[str] = (),
    file_filter: FileFilter | None = None,
    hash_files: bool = True,
    find_untracked: bool = False,
) -> HostInput:
    """List and hash the files below `directory`, without secrets and what `file_filter` rejects.

    A link that leads out of `directory` is replaced by its target. With `resolve_links` all are,
    but one that matches `keep_links` stays as written. With no filter, nothing is left out.
    """
    tree: Tree = {}
    files: dict[str, str] = {}
    top = os.path.realpath(directory)
    ignored: list[str] = []
    secrets: list[str] = []
    untracked: set[str] = set()
    in_checkout: dict[str, IgnoreRules] = {}
    pending: list[tuple[str, str, str, tuple[str, ...], FileFilter | None]]
    pending = [("", top, top, (), file_filter)]
    while pending:
        base, real, scope, trail, chosen = pending.pop()
        for name in sorted(os.listdir(real)):
            path, host, inner_scope, inner_trail = base + name, f"{real}/{name}", scope, trail
            status = os.lstat(host)
            if chosen and (cause := chosen.leaves_out(path, stat.S_ISDIR(status.st_mode))):
                if cause == "ignored":
                    ignored.append(path)
                continue
            if chosen and _is_secret(chosen, path, host, status):
                secrets.append(path)
                continue
            tracking = None
            if find_untracked and chosen and (chosen.needs_tracking or may_hold_logins(path)):
                tracking = chosen
            if tracking and not (stat.S_ISDIR(status.st_mode) or tracking.is_chosen(path, False)):
                untracked.add(path)
            if is_link := stat.S_ISLNK(status.st_mode):
                text = os.readlink(host)
                if not any(fnmatchcase(path, pattern) for pattern in keep_links):
                    text = "" if resolve_links else _text_within(host, text, scope)
                if text:
                    tree[path] = Entry("link", text)
                    continue
                inner_trail = (*trail, real)
                host = inner_scope = _follow(host, inner_trail)
                status = os.lstat(host)
            if stat.S_ISDIR(status.st_mode):
                tree[path] = DIRECTORY_ENTRY
                inner = chosen.enter(path, host, is_link) if chosen else None
                if inner and inner.rules and inner.rules.base and not is_link:
                    in_checkout[path] = inner.rules
                pending.append((f"{path}/", host, inner_scope, inner_trail, inner))
            elif stat.S_ISREG(status.st_mode):
                tree[path] = Entry("exec" if status.st_mode & 0o100 else "file", "", status.st_size)
                files[path] = host
                if tracking and is_link and not tracking.is_target_chosen(path, host):
                    untracked.add(path)
            else:
                raise InputError(
                    "special-file",
                    f"{host} is neither a file, a directory nor a link",
                    "move it out of the input",
                )
    if in_checkout:
        _drop_empty_directories(tree, in_checkout)
    if hash_files:
        digests = map_files(lambda p: file_digest(files[p]), list(files), lambda p: tree[p].size)
        for path, digest in zip(files, digests, strict=True):
            tree[path] = Entry(tree[path].kind, digest, tree[path].size)
    return HostInput(tree, files, *(tuple(sorted(own)) for own in (ignored, secrets, untracked)))


def _is_secret(file_filter: FileFilter, path: str, host: str, status: os.stat_result) -> bool:
    # A link to a secret would be staged as the secret, or lead to nothing.
    if stat.S_ISLNK(status.st_mode) and os.path.exists(host):
        status = os.stat(host)
    if is_signing_key(host, status):
        return True
    return is_private(host, status) and not file_filter.is_chosen(
        path, stat.S_ISDIR(status.st_mode)
    )


def _drop_empty_directories(tree: Tree, in_checkout: dict[str, IgnoreRules]) -> None:
    """Remove empty directories from `tree`, as git does, so that leftover ones change no id."""
    used = set()
    for path in reversed(list(tree)):
        if path in in_checkout and path not in used and not in_checkout[path].is_kept_empty:
            del tree[path]
        else:
            used.add(path.rpartition("/")[0])


def read_file(path: str) -> HostInput:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise InputError("special-file", f"{path} is not a regular file", "name a file or a tree")
    if is_signing_key(path, status):
        raise InputError(
            "secret", f"{path} is a signing key, and no build gets one", "leave it out"
        )
    name = os.path.basename(path)
    entry = Entry("exec" if status.st_mode & 0o100 else "file", file_digest(path), status.st_size)
    return HostInput({name: entry}, {name: path})


def _text_within(link: str, text: str, scope: str) -> str:
    """Return a relative target for `link` that stays inside `scope`, or '' if it leads outside."""
    directory = os.path.dirname(link)
    joined = os.path.join(directory, text)
    named = os.path.normpath(joined)
    if not _within(named, scope) or os.path.realpath(named) != os.path.realpath(link):
        head, tail = os.path.split(joined)
        named = os.path.normpath(os.path.join(os.path.realpath(head), tail))
        return os.path.relpath(named, directory) if _within(named, scope) else ""
    climbs = text.split("/").count("..") > directory[len(scope) :].count("/")
    return os.path.relpath(named, directory) if climbs or os.path.isabs(text) else text


def _follow(link: str, trail: tuple[str, ...]) -> str:
    target = os.path.realpath(link)
    if not os.path.exists(target):
        raise InputError(
            "dangling-link",
            f"{link} is a link to {os.readlink(link)}, which does not exist",
            "restore the target or remove the link",
        )
    if any(_within(directory, target) for directory in trail):
        raise InputError(
            "link-loop",
            f"{link} leads back to {target}, which holds it, so copying it would never end",
            "remove the link, or name a smaller directory",
        )
    return target


def _within(path: str, directory: str) -> bool:
    return path == directory or path.startswith(directory.rstrip("/") + "/")
