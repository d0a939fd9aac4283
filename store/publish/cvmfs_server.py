"""Run the program cvmfs_server, and read a CVMFS repository's settings and revisions."""

import contextlib
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from store.base.disk import read_bytes
from store.cache.errors import CacheError
from store.cache.transports.open_by_address import open_transport
from store.context import Context
from store.errors import StoreError

PROGRAM = "cvmfs_server"
_SETTING = re.compile(r"""^\s*(?:export\s+)?(CVMFS_\w+)=["']?([^\s"'#]*)""", re.MULTILINE)
_SHOWN_LINES = 12
_MAX_MANIFEST_SIZE = 1 << 20


class CvmfsLimits(msgspec.Struct, frozen=True):
    """CVMFS's limits on entries in a catalog and on bytes in a file, where 0 is no limit.

    Unless they are `enforced`, going over one gives only a warning.
    """

    root_catalog: int = 200_000
    nested_catalog: int = 500_000
    file_size: int = 1024 << 20
    enforced: bool = False


class Configuration(msgspec.Struct, frozen=True):
    mount: str
    spool: str
    limits: CvmfsLimits
    owner: str
    stratum0: str
    gateway: bool

    @property
    def rdonly(self) -> str:
        """The read-only mount of the CVMFS repository, which shows no uncommitted changes."""
        return f"{self.spool}/rdonly"


class Reply(NamedTuple):
    """The exit status of a command, and its stdout and stderr as one text."""

    status: int
    text: str

    def quoted(self, what: str) -> str:
        lines = [f"\n  {line}" for line in self.text.splitlines() if line.strip()]
        if len(lines) > 2 * _SHOWN_LINES:
            lines[_SHOWN_LINES:-_SHOWN_LINES] = ["\n  ..."]
        return f"`{PROGRAM} {what}` ended with {self.status}:{''.join(lines)}"


def read_configuration(name: str) -> Configuration:
    """Read the server.conf of the CVMFS repository `name`, with defaults for what is missing.

    The variable STORE_CVMFS_ROOT is put before CVMFS's fixed paths, for trials with a mock server.
    """
    top, text = os.environ.get("STORE_CVMFS_ROOT", ""), ""
    with contextlib.suppress(FileNotFoundError, PermissionError):
        text = os.fsdecode(read_bytes(f"{top}/etc/cvmfs/repositories.d/{name}/server.conf"))
    values = dict(_SETTING.findall(text))

    def number(key: str, unit: int, default: int) -> int:
        return int(values[key]) * unit if values.get(key, "").isdecimal() else default

    usual = CvmfsLimits()
    return Configuration(
        os.path.realpath(f"{top}/cvmfs/{name}"),
        values.get("CVMFS_SPOOL_DIR") or f"{top}/var/spool/cvmfs/{name}",
        CvmfsLimits(
            number("CVMFS_ROOT_KCATALOG_LIMIT", 1000, usual.root_catalog),
            number("CVMFS_NESTED_KCATALOG_LIMIT", 1000, usual.nested_catalog),
            number("CVMFS_FILE_MBYTE_LIMIT", 1 << 20, usual.file_size),
            values.get("CVMFS_ENFORCE_LIMITS") == "true",
        ),
        values.get("CVMFS_USER", ""),
        values.get("CVMFS_STRATUM0", ""),
        values.get("CVMFS_UPSTREAM_STORAGE", "").startswith("gw,"),
    )


def mounted_revision(configuration: Configuration) -> int | None:
    """Return the revision number at which a CVMFS repository is mounted, or None if it is not."""
    try:
        return int(os.getxattr(configuration.rdonly, "user.revision"))
    except OSError:
        return None


def newest_revision(context: Context, configuration: Configuration) -> int:
    """Ask a CVMFS repository's main server (stratum 0) for its newest revision number.

    Raises StoreError if the server gives no answer.
    """
    try:
        stratum0 = open_transport(configuration.stratum0, context.settings, context)
        stratum0.fresh = True
        manifest = stratum0.read(".cvmfspublished", _MAX_MANIFEST_SIZE) or b""
        cause = "it has no .cvmfspublished that names one"
    except CacheError as error:
        manifest, cause = b"", error.message.partition("cannot be used: ")[2] or error.message
    if found := re.search(rb"^S(\d+)$", manifest.partition(b"\n--\n")[0], re.MULTILINE):
        return int(found[1])
    raise StoreError(
        "cvmfs",
        f"cannot ask the stratum 0 for the newest revision: {cause}",
        "nothing was changed; check CVMFS_STRATUM0 in server.conf, its web server, and http_proxy",
    )


def server(*words: str) -> Reply:
    return run_to_its_end([PROGRAM, *words])


def run_to_its_end(command: Sequence[str]) -> Reply:
    """Run `command` to its end even if we are interrupted: cvmfs_server would leave locks.

    It has a session of its own, and writes to a file since a pipe would break with our death.
    """
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command,
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            process.wait()
        finally:
            process.wait()
        output.seek(0)
        return Reply(process.returncode, output.read().decode(errors="replace"))
