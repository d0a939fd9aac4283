"""Run a command, and count the lines of our own code that it executes.

Lines are counted, and not calls of the graph walk, so that a loop written by hand counts too.
"""

import importlib
import json
import os
import pkgutil
import sys
import threading
import traceback
from collections import Counter

import cli
import store
from store.base import disk
from store.realise.rebuild_in_empty_store import RebuildStores
from tests.support.driver import REPOSITORY

OUR_CODE = tuple(str(REPOSITORY / name) for name in ("cli.py", "derivations", "sandbox", "store"))
# For one function. An exponential walk would never end.
MOST_LINES = 3_000_000


def import_all_commands():
    """Else each child would import them again."""
    for module in pkgutil.walk_packages(store.__path__, "store."):
        if not module.name.startswith(
            ("store.cluster", "store.cache.transports.s3", "store.cache.transports.aws_config")
        ):
            importlib.import_module(module.name)


def lines_run(machine, words, directory):
    """Return the lines that the command runs in each function, on the store of `machine`."""
    log, result = directory / ".output", directory / ".lines"
    result.unlink(missing_ok=True)
    if not (child := os.fork()):
        try:
            os.chdir(directory)
            os.environ.update(machine.environment())
            sys.stdout = sys.stderr = open(log, "w", buffering=1)  # noqa: SIM115
            os._exit(_run_counting([str(word) for word in words], result))
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(70)
    assert os.waitpid(child, 0)[1] == 0, f"{words}\n{log.read_text()[-3000:]}"
    return Counter(json.loads(result.read_text()))


def _run_counting(words, result):
    lines, tracers = Counter(), {}

    def on_call(frame, *_):
        if (code := frame.f_code) not in tracers:
            tracers[code] = tracer_of(code) if code.co_filename.startswith(OUR_CODE) else None
        return tracers[code]

    def tracer_of(code):
        name = f"{code.co_filename.removeprefix(f'{REPOSITORY}/')} {code.co_qualname}"

        def on_line(*_):
            lines[name] += 1
            if lines[name] > MOST_LINES:
                save()
                os._exit(0)
            return on_line

        return on_line

    def save():
        result.write_text(json.dumps(lines))

    # Waiting for the disk would take most of the time, and an audit's builds are not measured.
    disk.sync_file_system = disk.sync_directory = os.fsync = lambda *_: None
    RebuildStores.rebuild = lambda stores, step, *_, **__: stores._context.store.peek(step.path)
    sys.addaudithook(lambda event, _: event == "os.exec" and save())
    threading.settrace(on_call)
    sys.settrace(on_call)
    code = cli.main(words)
    sys.settrace(None)
    save()
    return code
