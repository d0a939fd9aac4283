"""Find the commit that a remote git repository means by a version, a tag or a branch."""

import re
import subprocess

from packaging.version import Version

from derivations.errors import InputError, suggest
from derivations.url_parsing import Address
from store.context import Context
from store.errors import StoreError
from store.fetch.downloads import downloads_for
from store.fetch.git_command import failure_line, git_as_user, remote

# As in v1.2, 1.2, zlib-1.2, release_1_2 and R_2_6_4.
_TAG = re.compile(r"(?:[A-Za-z][\w.+-]*?[-_/]|[A-Za-z]+?)??[vV]?(\d+(?:[._-]\d+)*[\w.+-]*)")


def find_commit(context: Context, url: Address, version: str) -> tuple[str, str]:
    """Return the commit that the git repository `url` has tagged as `version`, and the version.

    With no `version`, take the newest release. If there is none, return the default branch and ''.
    """
    refs = _remote_refs(context, url)
    tagged: dict[str, set[str]] = {}
    for ref in refs:
        if ref.startswith("refs/tags/") and (number := version_in_tag(ref[10:])):
            tagged.setdefault(number, set()).add(refs.get(f"{ref}^{{}}", refs[ref]))
    releases = sorted((v for v in tagged if re.fullmatch(r"[0-9]+(\.[0-9]+)*", v)), key=Version)
    if not (version or releases) and "HEAD" in refs:
        return refs["HEAD"], ""
    version = version or (releases or [""])[-1]
    if len(commits := tagged.get(re.sub(r"(?<=\d)[_-](?=\d)", ".", version), set())) != 1:
        problem = f"{url} has {'several tags' if commits else 'no tag'} for the version {version}"
        known = f"the newest are {', '.join(releases[-5:])}; or " if releases else ""
        raise InputError("unknown-version", problem, f"{known}write the commit into the recipe")
    return commits.pop(), version


def commit_of(context: Context, url: Address, rev: str) -> str:
    """Return the commit that `rev` means: a full hash, a tag, a branch, or "" for the default."""
    if re.fullmatch(r"[0-9a-fA-F]{40}|[0-9a-fA-F]{64}", rev):
        return rev.lower()
    refs = _remote_refs(context, url, "refs/heads/*", rev or "HEAD")
    for ref in (f"refs/tags/{rev}", f"refs/heads/{rev}", rev or "HEAD"):
        if ref in refs:
            return refs.get(f"{ref}^{{}}", refs[ref])
    hint = suggest(rev, (ref.split("/", 2)[-1] for ref in refs), "write a commit's hash in full")
    raise InputError("unknown-version", f"{url} has no tag or branch {rev or 'HEAD'}", hint)


def version_in_tag(tag: str) -> str:
    """Return the version that a tag such as `v1.2` stands for, or ""."""
    found = _TAG.fullmatch(tag)
    return re.sub(r"(?<=\d)[_-](?=\d)", ".", found[1]) if found else ""


def _remote_refs(context: Context, url: Address, *more: str) -> dict[str, str]:
    failures = []
    for address in downloads_for(context).mirrored([url]):
        words = ["ls-remote", "--", remote(address), "HEAD", "refs/tags/*", *more]
        try:
            lines = git_as_user(None, words, [address]).splitlines()
        except subprocess.CalledProcessError as error:
            failures.append(failure_line(address, error))
        else:
            return {ref: commit for commit, ref in map(str.split, lines)}
    hint = "check the address; that of an archive must end in .tar.gz, .zip or the like"
    raise StoreError("download", f"cannot read the git repository{''.join(failures)}", hint)
