"""Start the command of `store run` from the record of an earlier run, if that still holds."""

import _signal  # type: ignore[import-not-found]
import marshal
import os
import sys

from store.repeat_run.protect_paths_from_gc import hold_through_exec, release
from store.repeat_run.read_host_state import IGNORED_SIGNALS, answer, shell_output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

# What scripts have printed in a replay that then failed. They may warn, so they do not run twice.
printed: dict[bytes, bytes] = {}


def replay(words: list[str], command: list[str]) -> None:
    """Replace this process with `command`, as `store WORDS -- COMMAND` would, or else return."""
    try:
        file, key = record_file(words)
        with open(file, "rb") as opened:
            if not command or os.fstat(opened.fileno()).st_uid != os.geteuid():
                return
            recorded_key, record = marshal.loads(opened.read())
        if recorded_key != key:
            return
        # As on the long way, paths are held first and looked for afterwards.
        workspace = hold_through_exec(record["state"], record["held"])
        try:
            if _still_holds(record):
                for mark in record["touched"]:
                    os.utime(mark)
                replace_process([*record["wrapper"], *command], record["variables"])
        finally:
            release(*workspace)
    except (OSError, EOFError, ValueError, TypeError, KeyError):
        # The long way works without a record, and says what is wrong if anything else is.
        return


def record_file(words: list[str]) -> tuple[str, str]:
    """Return the file for the record of `store WORDS`, and the key that it must have.

    It is found without the settings. The key has all that Python knew before it read anything.
    """
    directory = f"{os.environ.get('STORE_ROOT', '')}/.store"
    if directory == "/.store" or not os.path.isdir(directory):
        directory = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
        directory += "/store"
    python = sys.executable, sys.version, sys.path, sys.getfilesystemencoding()
    key = ascii((words, os.getcwd(), os.geteuid(), python, answer("stat", __file__)))
    # Importing hashlib is slow, and two keys with one name only cost time.
    return f"{directory}/runs/{int.from_bytes(key.encode()) % ((1 << 61) - 1):x}", key


def replace_process(command: list[str], variables: dict[str, str]) -> "NoReturn":
    """Start `command` in this process's place, with `variables` added. Raises OSError."""
    before = {n: _signal.signal(n, _signal.SIG_DFL) for n in (*IGNORED_SIGNALS, _signal.SIGTERM)}
    try:
        os.execvpe(command[0], command, os.environ | variables)
    finally:
        for number, handler in before.items():
            _signal.signal(number, handler)


def _still_holds(record: "dict[str, Any]") -> bool:
    if any(answer(*question) != then for question, then in record["answers"].items()):
        return False
    for script, variables, then in record["scripts"]:
        printed[script] = shell_output(script, os.environ | variables)
        if printed[script] != then:
            return False
    return True
