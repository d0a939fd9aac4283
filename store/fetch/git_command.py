"""Runs the host's git: with the user's settings to reach a server, and without them for all else.

Both functions return what git printed, and raise `subprocess.CalledProcessError` if it fails.
"""

import os
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import unquote

from derivations.url_parsing import Address, redacted
from store.errors import StoreError
from store.fetch.proxies import check_proxies

_WEB = ("http", "https")
_HELPER = """!f() {{ printf 'username=%s\\npassword=%s\\n' "${0}_USER" "${0}_PASSWORD"; }}; f"""
# These name another repository or a part of one. git sets some of them when it runs a hook.
_REPOSITORY_VARIABLES = (
    *("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_NAMESPACE"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH"),
    *("GIT_SHALLOW_FILE", "GIT_GRAFT_FILE"),
)
_NO_SIDE_EFFECTS = ("core.hooksPath=/dev/null", "gc.auto=0", "maintenance.auto=false")


def git_as_user(
    directory: str | None,
    words: Sequence[str],
    logins: Iterable[Address],
    settings: Sequence[str] = (),
    is_users_address: bool = True,
) -> str:
    """Run git with the user's logins, proxies and certificates, and the logins of `logins`.

    An address that a repository names is not the user's, and git allows it fewer protocols.
    """
    check_proxies()
    helpers, secrets = _login_settings(logins)
    environment = {k: v for k, v in os.environ.items() if k not in _REPOSITORY_VARIABLES}
    environment |= secrets | {"GIT_TERMINAL_PROMPT": "0"}
    if not is_users_address:
        environment["GIT_PROTOCOL_FROM_USER"] = "0"
    return _git(directory, words, [*_NO_SIDE_EFFECTS, *helpers, *settings], environment)


def git_without_settings(directory: str, *words: str) -> str:
    """Run git so that no file or variable of the user or the system can change its result."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name == "GIT_EXEC_PATH"
    }
    environment |= dict.fromkeys(("HOME", "XDG_CONFIG_HOME"), "/dev/null")
    environment |= dict.fromkeys(
        ("GIT_CONFIG_NOSYSTEM", "GIT_ATTR_NOSYSTEM", "GIT_NO_REPLACE_OBJECTS"), "1"
    )
    return _git(directory, words, ["core.symlinks=true"], environment)


def remote(address: Address) -> str:
    """Return the address for git's command line: with the user for ssh, and with no password."""
    if address.scheme in _WEB:
        return address.reveal()
    login = address.login.reveal()
    return address.reveal(login=True).replace(login, login.partition(":")[0], 1)


def failure_line(address: Address, error: subprocess.CalledProcessError) -> str:
    """Return what git said about `address`, as one more line of an error, without secrets."""
    return redacted(f"\n  {address}: {' '.join(error.stderr.decode(errors='replace').split())}")


def _git(
    directory: str | None,
    words: Sequence[str],
    settings: Sequence[str],
    environment: Mapping[str, str],
) -> str:
    if not shutil.which("git"):
        raise StoreError("no-git", "a git source needs git on this machine", "install git")
    options = [word for setting in settings for word in ("-c", setting)]
    done = subprocess.run(
        ["git", *options, *words],
        cwd=directory,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=True,
    )
    return os.fsdecode(done.stdout)


def _login_settings(addresses: Iterable[Address]) -> tuple[list[str], dict[str, str]]:
    """Return git's settings for these logins, and the variables from which they read them.

    No file or command line then holds a password. Of two logins for one server, the later wins.
    """
    settings: list[str] = []
    variables: dict[str, str] = {}
    for number, address in enumerate(a for a in addresses if a.login and a.scheme in _WEB):
        name, key = f"STORE_GIT_{number}", f"credential.{address.scheme}://{address.host}.helper"
        user, _, password = map(unquote, address.login.reveal().partition(":"))
        variables |= {f"{name}_USER": user, f"{name}_PASSWORD": password}
        # The empty value drops the user's own helpers, which would save the login.
        settings += [f"{key}=", f"{key}={_HELPER.format(name)}"]
    return settings, variables
