"""Git commits with their submodules, kept in the download cache as plain tar files."""

import os
import shutil
import subprocess
import tarfile
from collections.abc import Sequence

from derivations.files import file_digest
from store import disk
from store.context import Context
from store.errors import StoreError
from store.fetch.downloads import note_use
from store.fetch.http import redacted

# The user's own settings must not change the bytes that are checked out.
_NEUTRAL = (
    *("core.autocrlf=false", "core.eol=lf", "core.symlinks=true", "core.hooksPath=/dev/null"),
    *("core.attributesFile=/dev/null", "filter.lfs.smudge=", "filter.lfs.process="),
    "filter.lfs.required=false",
)


def fetch_commit(context: Context, urls: Sequence[str], commit: str) -> str:
    """A tar file with one top folder, and its BLAKE3 beside it so that damage is noticed."""
    archive = f"{context.downloads.folder}/git-{commit}.tar"
    lock = f"{context.downloads.folder}/locks/git-{commit}"
    with disk.locked(lock, waiting=context.stop_if_cancelled):
        known = os.path.exists(archive) and os.path.exists(f"{archive}.blake3")
        if not known or disk.read_bytes(f"{archive}.blake3") != file_digest(archive).encode():
            work = f"{archive}.work"
            try:
                _check_out_any(context, urls, commit, work)
                with tarfile.open(f"{archive}.partial", "w") as tar:
                    tar.add(work, "source", filter=lambda m: None if _is_git(m.name) else m)
            finally:
                disk.remove_tree(work)
            os.replace(f"{archive}.partial", archive)
            disk.write_atomically(f"{archive}.blake3", file_digest(archive).encode())
        note_use(archive)
    return archive


def _is_git(name: str) -> bool:
    return name.rpartition("/")[2] == ".git"


def _check_out_any(context: Context, urls: Sequence[str], commit: str, work: str) -> None:
    if not shutil.which("git"):
        raise StoreError("no-git", "a git source needs git on this machine", "install git")
    failures = []
    for url in context.downloads.mirrored(urls):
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


def _check_out(context: Context, url: str, commit: str, work: str) -> None:
    settings = list(_NEUTRAL)
    for start, mirrors in context.settings.mirrors.items():
        settings += [f"url.{mirror}.insteadOf={start}" for mirror in mirrors[:1]]
    if url.startswith(("/", "file:")):
        settings.append("protocol.file.allow=always")
    # Run from a git hook, we would otherwise work on the hook's repository.
    foreign = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    environment = {k: v for k, v in os.environ.items() if k not in foreign}

    def git(*words: str, options: Sequence[str] = settings) -> None:
        context.stop_if_cancelled()
        subprocess.run(
            ["git", *(word for option in options for word in ("-c", option)), *words],
            cwd=work,
            env=environment | {"GIT_TERMINAL_PROMPT": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=True,
        )

    git("init", "--quiet", f"--object-format={'sha1' if len(commit) == 40 else 'sha256'}")
    git("remote", "add", "--", "origin", url)
    try:
        git("fetch", "--quiet", "--depth=1", "origin", commit, options=_NEUTRAL)
    except subprocess.CalledProcessError:
        # Not every server hands out a commit by its hash.
        git("fetch", "--quiet", "--tags", "origin", options=_NEUTRAL)
    git("checkout", "--quiet", "--detach", commit)
    git("submodule", "update", "--quiet", "--init", "--recursive", "--checkout")
