"""Publish to a CVMFS repository, with one transaction for each change."""

import contextlib
import os
import posixpath
import pwd
import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from derivations.file_tree import is_inside
from store.base import disk
from store.base.untrusted_directories import is_real_directory
from store.context import Context
from store.errors import StoreError, refusal
from store.objects.published_area import WORK
from store.publish.atomic_changes import Editor
from store.publish.cvmfs_server import PROGRAM, server
from store.publish.cvmfs_transactions import Publisher
from store.publish.destination import DEFAULT_WAIT, AnyChange, Change, Destination, OnCvmfs, Timeout


class Repository(Destination):
    """A CVMFS repository to publish to, given as `REPO` or `REPO/SUBDIRECTORY`.

    Creating the object mounts the repository's newest revision. `tag` names the next revision.
    """

    def __init__(
        self, context: Context, address: str, tag: str = "", wait: float = DEFAULT_WAIT
    ) -> None:
        self.name, _, sub = address.removeprefix("/cvmfs/").rstrip("/").partition("/")
        if not re.fullmatch(r"\w[\w.-]*", self.name, re.ASCII) or not is_inside(sub or "x"):
            raise refusal(f"--cvmfs cannot be {address!r}", "write REPO or REPO/SUB/DIRECTORY")
        # cvmfs_server hands a tag to a shell unquoted.
        if tag and not re.fullmatch(r"\w[\w./+:@-]*", tag, re.ASCII):
            hint = "start with a letter or digit, and use only those and . _ - / + : @"
            raise refusal(f"--tag cannot be {tag!r}", hint)
        self._tag = tag
        self._publisher = publisher = Publisher(context, self.name, Timeout(context, wait))
        self._mount = mount = publisher.configuration.mount
        # Links in `sub`, and baselines in this repository, are read from the mount.
        if not publisher.is_current():
            self._check_before_mounting()
            with publisher.locked():
                publisher.catch_up()
        if not os.path.isdir(mount):
            hint = "check the name after --cvmfs"
            if not shutil.which(PROGRAM):
                hint = f"{PROGRAM} is not on PATH; use a publisher machine, or a plain directory"
            raise refusal(f"no repository is mounted at {mount}", hint)
        super().__init__(context, f"{mount}/{sub}")
        if not f"{self.directory}/".startswith(f"{mount}/"):
            raise refusal(
                f"{address} is a link to {self.directory}", "name that repository instead"
            )
        self._sub = self.directory.removeprefix(mount).lstrip("/")
        # The mount also shows what an open transaction has written, which may never be published.
        rdonly = publisher.configuration.rdonly
        self._revision = rdonly if os.path.isdir(rdonly) else mount
        self.published = os.path.normpath(f"{self._revision}/{self._sub}")

    def on_cvmfs(self, prefix: str) -> OnCvmfs:
        return OnCvmfs(self._sub, self._publisher.configuration.limits, self._revision, self._mount)

    def change(self, plan: Callable[[str], AnyChange], dry_run: bool = False) -> AnyChange:
        publisher = self._publisher
        if dry_run:
            with publisher.locked() if publisher.may_publish else contextlib.nullcontext():
                return plan(self.published)
        self._check_before_mounting()
        with publisher.locked():
            publisher.abort_earlier()
            publisher.catch_up()
            if (change := plan(self.published)).is_empty and self._is_final():
                return change
            if self._tag:
                self._check_tag()
            with publisher.transaction(partial(self._leases, change.ends_area)) as lease:
                if (change := plan(self.directory)).is_empty:
                    return change
                self._write(change, lease)
                self.context.reporter.event(self.name, "publishing the transaction")
                publisher.publish(self._tag)
            publisher.show_published()
        return change

    def _is_final(self) -> bool:
        """Return whether the CVMFS files that we read are free of uncommitted changes.

        They may not be if we must read the writable mount while a transaction is open.
        """
        if self._revision != self._mount:
            return True
        lines = server("list").text.splitlines()
        return not any(s.startswith(f"{self.name} (") and "in transaction" in s for s in lines)

    def _check_before_mounting(self) -> None:
        self._publisher.require_may_publish()
        with contextlib.suppress(FileNotFoundError):
            if f"{os.getcwd()}/".startswith(f"{self._mount}/"):
                raise refusal(
                    f"the working directory is in {self._mount}, which publishing must mount anew",
                    "cd out of it, then retry",
                )

    def _check_tag(self) -> None:
        listed = server("tag", "-l", "-x", self.name).text.splitlines()
        if any(line.partition(" ")[0] == self._tag for line in listed):
            raise refusal(f"{self.name} already has the tag {self._tag}", "choose another --tag")

    def _leases(self, ends_area: bool) -> Sequence[str]:
        """Return the directories on which to try to open a CVMFS transaction, widest first.

        With `ends_area`, our directory is to be removed, so they include the parents left empty.
        """
        own = self._sub
        while own and not os.path.isdir(f"{self._revision}/{posixpath.dirname(own)}"):
            own = posixpath.dirname(own)
        leases = [own]
        while ends_area and (parent := posixpath.dirname(leases[0])):
            if len(os.listdir(f"{self._revision}/{parent}")) > 1:
                break
            leases.insert(0, parent)
        return leases

    def _write(self, change: Change, lease: str) -> None:
        try:
            change.apply(editor := Editor(self.directory, durable=False))
        except PermissionError as error:
            raise self._explained(error) from None
        directory = self._sub
        while change.ends_area and (directory := posixpath.dirname(directory)).startswith(
            lease or "/"
        ):
            with contextlib.suppress(OSError):
                os.rmdir(f"{self._mount}/{directory}")
        if (owner := self._publisher.configuration.owner) and os.geteuid() == 0:
            self._give_to(owner, [WORK, *editor.written])

    def _give_to(self, owner: str, names: Iterable[str]) -> None:
        """Chown the files `names` that root has published to the CVMFS repository's `owner`."""
        user = pwd.getpwnam(owner)
        for top in filter(os.path.lexists, (f"{self.directory}/{name}" for name in names)):
            files = [entry.path for entry in disk.walk(top)] if is_real_directory(top) else []
            while top != self._mount:
                files.append(top)
                top = os.path.dirname(top)
            for file in files:
                if os.lstat(file).st_uid == 0 != user.pw_uid:
                    os.lchown(file, user.pw_uid, user.pw_gid)

    def _explained(self, error: PermissionError) -> Exception:
        file = str(error.filename2 or error.filename)
        if not file.startswith(f"{self._mount}/"):
            return error
        owner = self._publisher.configuration.owner or os.geteuid()
        top = min(os.path.dirname(file), self.directory, key=len)
        return StoreError(
            "cvmfs",
            f"{file} cannot be written, as another user, such as root, has published there",
            f"nothing was changed; as root, run `{PROGRAM} transaction {self.name}`, "
            f"`find {top} -type d -exec chown {owner} {{}} +` and `{PROGRAM} publish {self.name}`",
        )
