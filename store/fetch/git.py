"""Fetch git commits with their submodules, and keep them in the download cache as tar files.

The user's git settings apply only while objects are fetched, which git checks against the commit's
hash. Files are checked out without them, so everyone gets the same archive.
"""

import contextlib
import os
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator, Sequence

from derivations.file_hashing import file_digest
from derivations.url_parsing import Address
from store.base import disk, file_locks
from store.base.cache_directory_layout import commit_archive, share_with_group
from store.context import Context
from store.errors import StoreError
from store.fetch.downloads import downloads_for, note_use
from store.fetch.git_command import failure_line, git_as_user, git_without_settings, remote

# The mode that git's index gives a submodule.
_SUBMODULE_MODE = "160000"


def fetch_commit(context: Context, urls: Sequence[Address], commit: str, anew: bool = False) -> str:
    """Return a tar file that holds the commit's files in one top directory.

    Its BLAKE3 lies beside it, so that damage is noticed. With `anew`, a cached file is not
    trusted: the commit is fetched again, and replaces it.
    """
    downloads, name = downloads_for(context).directory, commit_archive(commit)
    archive, lock = f"{downloads}/{name}", f"{downloads}/locks/{name.removesuffix('.tar')}"
    with file_locks.locked(lock, waiting=context.stop_if_cancelled):
        if anew or not _is_whole(archive):
            try:
                checkouts = _check_out_any(context, urls, commit, f"{archive}.work")
                with (
                    disk.replacing(archive, f"{archive}.partial") as partial,
                    tarfile.open(partial, "w") as tar,
                ):
                    for place, directory in checkouts:
                        tar.add(directory, place, filter=_portable)
            finally:
                disk.remove_tree(f"{archive}.work")
            disk.write_atomically(f"{archive}.blake3", file_digest(archive).encode())
            share_with_group(archive, f"{archive}.blake3")
        note_use(archive)
    return archive


def _is_whole(archive: str) -> bool:
    if not (os.path.exists(archive) and os.path.exists(f"{archive}.blake3")):
        return False
    return disk.read_bytes(f"{archive}.blake3") == file_digest(archive).encode()


def _portable(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """Filter a checkout's tar `member`: drop `.git`, and reset the owner, time and mode."""
    if member.name.rpartition("/")[2] == ".git":
        return None
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def _check_out_any(
    context: Context, urls: Sequence[Address], commit: str, work: str
) -> list[tuple[str, str]]:
    """Check out `commit` and its submodules below `work`, from the first of `urls` that has it.

    Returns each repository's path in the source tree, with the directory that holds its files.
    """
    failures = []
    for url in downloads_for(context).mirrored(urls):
        disk.remove_tree(work)
        os.makedirs(work)
        try:
            return list(_Checkout(context, url, work).repositories(remote(url), commit, "source"))
        except subprocess.CalledProcessError as error:
            failures.append(failure_line(url, error))
    raise StoreError(
        "download",
        f"cannot fetch the commit {commit}{''.join(failures)}",
        "check the address and the commit, or add mirrors to the source",
    )


class _Checkout:
    """Checks out the repository at `url` and its submodules, each in a directory below `work`."""

    def __init__(self, context: Context, url: Address, work: str) -> None:
        self._context, self._work = context, work
        mirrors = dict(reversed(downloads_for(context).mirrors))
        self._logins = [*mirrors.values(), url]
        self._for_submodules = [f"url.{remote(to)}.insteadOf={old}" for old, to in mirrors.items()]
        if url.scheme in ("", "file"):
            self._for_submodules.append("protocol.file.allow=always")

    def repositories(self, url: str, commit: str, place: str) -> Iterator[tuple[str, str]]:
        """Check out `commit`, and yield its path in the source tree, `place`, with its directory.

        Then do the same for each submodule.
        """
        directory = tempfile.mkdtemp(dir=self._work)
        hashing = "sha1" if len(commit) == 40 else "sha256"
        git_without_settings(directory, "init", "--template=", f"--object-format={hashing}")
        # The relative addresses of submodules start from this one.
        git_without_settings(directory, "remote", "add", "--", "origin", url)
        self._fetch(directory, url, commit, is_submodule="/" in place)
        git_without_settings(directory, "checkout", "--quiet", "--detach", commit)
        yield place, directory
        for path, address, pinned in _submodules(directory):
            yield from self.repositories(address, pinned, f"{place}/{path}")

    def _fetch(self, directory: str, url: str, commit: str, is_submodule: bool) -> None:
        def fetch(option: str, wanted: str) -> None:
            self._context.stop_if_cancelled()
            words = ["fetch", "--quiet", "--no-recurse-submodules", option, "--", url, wanted]
            settings = self._for_submodules if is_submodule else ()
            git_as_user(directory, words, self._logins, settings, not is_submodule)

        with contextlib.suppress(subprocess.CalledProcessError):
            return fetch("--depth=1", commit)
        # Not every server hands out a commit by its hash.
        fetch("--tags", "+refs/heads/*:refs/remotes/origin/*")


def _submodules(directory: str) -> Iterator[tuple[str, str, str]]:
    """Yield the path, the address and the commit of each submodule of a checkout."""
    rows = git_without_settings(directory, "ls-files", "--stage", "-z").split("\0")
    pinned = {
        row.partition("\t")[2]: row.split()[1] for row in rows if row.startswith(_SUBMODULE_MODE)
    }
    if not pinned:
        return
    # This resolves relative addresses, and fails if .gitmodules lacks a submodule.
    git_without_settings(directory, "submodule", "init")
    listed = ["config", "--file", ".gitmodules", "-z", "--get-regexp", r"^submodule\..*\.path$"]
    settings = git_without_settings(directory, *listed).split("\0")
    keys = {path: key for key, _, path in (row.partition("\n") for row in settings)}
    for path, commit in pinned.items():
        key = f"{keys[path].removesuffix('.path')}.url"
        yield path, git_without_settings(directory, "config", key).removesuffix("\n"), commit
