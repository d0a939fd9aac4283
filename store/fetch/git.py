"""Git commits with their submodules, kept in the download cache as plain tar files."""

import os
import shutil
import subprocess
import tarfile
from collections.abc import Sequence

from derivations.addresses import Address, redacted
from derivations.files import file_digest
from store.base import disk
from store.base.local_cache import share_with_group
from store.context import Context
from store.errors import StoreError
from store.fetch.downloads import downloads_for, note_use
from store.fetch.git_logins import login_settings, remote
from store.fetch.proxies import check_proxies

# The user's own settings must not change the bytes that are checked out.
_NEUTRAL = (
    *("core.autocrlf=false", "core.eol=lf", "core.symlinks=true", "core.hooksPath=/dev/null"),
    *("core.attributesFile=/dev/null", "filter.lfs.smudge=", "filter.lfs.process="),
    "filter.lfs.required=false",
)


def fetch_commit(context: Context, urls: Sequence[Address], commit: str) -> str:
    """A tar file with one top directory, and its BLAKE3 beside it so that damage is noticed."""
    archive = f"{downloads_for(context).folder}/git-{commit}.tar"
    lock = f"{downloads_for(context).folder}/locks/git-{commit}"
    with disk.locked(lock, waiting=context.stop_if_cancelled):
        known = os.path.exists(archive) and os.path.exists(f"{archive}.blake3")
        if not known or disk.read_bytes(f"{archive}.blake3") != file_digest(archive).encode():
            work = f"{archive}.work"
            try:
                _check_out_any(context, urls, commit, work)
                with (
                    disk.replacing(archive, f"{archive}.partial") as partial,
                    tarfile.open(partial, "w") as tar,
                ):
                    tar.add(work, "source", filter=lambda m: None if _is_git(m.name) else m)
            finally:
                disk.remove_tree(work)
            disk.write_atomically(f"{archive}.blake3", file_digest(archive).encode())
            share_with_group(archive, f"{archive}.blake3")
        note_use(archive)
    return archive


def _is_git(name: str) -> bool:
    return name.rpartition("/")[2] == ".git"


def _check_out_any(context: Context, urls: Sequence[Address], commit: str, work: str) -> None:
    if not shutil.which("git"):
        raise StoreError("no-git", "a git source needs git on this machine", "install git")
    check_proxies()
    failures = []
    for url in downloads_for(context).mirrored(urls):
        disk.remove_tree(work)
        os.makedirs(work)
        try:
            return _check_out(context, url, commit, work)
        except subprocess.CalledProcessError as error:
            failures.append(redacted(f"\n  {url}: {' '.join(error.stderr.split())}"))
    raise StoreError(
        "download",
        f"cannot fetch the commit {commit}{''.join(failures)}",
        "check the address and the commit, or add mirrors to the source",
    )


def _check_out(context: Context, url: Address, commit: str, work: str) -> None:
    settings = list(_NEUTRAL)
    mirrors = dict(reversed(downloads_for(context).mirrors))
    settings += [f"url.{remote(to)}.insteadOf={start}" for start, to in mirrors.items()]
    logins, secrets = login_settings([*mirrors.values(), url])
    if url.scheme in ("", "file"):
        settings.append("protocol.file.allow=always")
    # Run from a git hook, we would otherwise work on the hook's repository.
    foreign = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    environment = {k: v for k, v in os.environ.items() if k not in foreign}

    def git(*words: str, options: Sequence[str] = settings) -> None:
        context.stop_if_cancelled()
        subprocess.run(
            ["git", *(word for option in (*logins, *options) for word in ("-c", option)), *words],
            cwd=work,
            env=environment | secrets | {"GIT_TERMINAL_PROMPT": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=True,
        )

    git("init", "--quiet", f"--object-format={'sha1' if len(commit) == 40 else 'sha256'}")
    git("remote", "add", "--", "origin", remote(url))
    try:
        git("fetch", "--quiet", "--depth=1", "origin", commit, options=_NEUTRAL)
    except subprocess.CalledProcessError:
        # Not every server hands out a commit by its hash.
        git("fetch", "--quiet", "--tags", "origin", options=_NEUTRAL)
    git("checkout", "--quiet", "--detach", commit)
    git("submodule", "update", "--quiet", "--init", "--recursive", "--checkout")
