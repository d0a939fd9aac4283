"""Recognise what is secret in a source: signing keys, private dotfiles, and files of logins."""

import os
import re
import stat

# An Ed25519 key in PKCS #8 has one length, and always starts so. Editors may add a little.
_SIGNING_KEY = re.compile(rb"PRIVATE KEY-----\s+MC4CAQAwBQYDK2VwBCIEI")
_KEY_SIZES = range(110, 256)
_LOGIN_FILE = re.compile(
    r"(^|/)\.(env|env\.[^/]*|envrc|secrets?|netrc|pypirc|npmrc|pgpass|s3cfg|git-credentials"
    r"|aws|azure|gnupg|kube|ssh)(/|$)"
)


def is_signing_key(file: str, status: os.stat_result) -> bool:
    if not stat.S_ISREG(status.st_mode) or status.st_size not in _KEY_SIZES:
        return False
    with open(file, "rb") as stream:
        return bool(_SIGNING_KEY.search(stream.read()))


def is_private(path: str, status: os.stat_result) -> bool:
    """Return whether `path` is a dotfile that only its owner can read, such as `.env` or `.ssh`."""
    if status.st_mode & 0o044:
        return False
    parent, name = os.path.split(path)
    if not name.startswith("."):
        return False
    # With the umask 077 every directory has that mode, and a wheel's `.libs` is no secret.
    return not stat.S_ISDIR(status.st_mode) or bool(os.stat(parent).st_mode & 0o044)


def may_hold_logins(path: str) -> bool:
    """Return whether `path`, or a directory above it, has a name under which tools keep logins."""
    return bool(_LOGIN_FILE.search(path))
