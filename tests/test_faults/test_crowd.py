"""Sixteen processes realise overlapping graphs while gc takes all that it may."""

import contextlib
import queue
import random
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from store import api
from store.gc.choose_garbage import Limits
from store.gc.collect import collect
from tests.support.driver import REPOSITORY

LAYERS = [["low-a", "low-b"], ["mid-a", "mid-b", "mid-c"], ["top-a", "top-b", "top-c"]]
# It holds its paths until it is told to go, and then reads all that they need.
USER = """
import sys
from store import api
from store.progress import LineReporter
with api.Context(reporter=LineReporter()) as context:
    paths = api.realise(context, api.Request(sys.argv[1:]))
    print("realised", flush=True)
    sys.stdin.read()
    for path in context.store.closure(paths):
        print(path.name, open(f"{path.location}/share/{path.name}").read(), end="")
"""


def test_nothing_is_lost_built_twice_or_stuck(new_store):
    site, chance = new_store("shell"), random.Random(1)
    for below, layer in zip([[], *LAYERS], LAYERS, strict=False):
        for name in layer:
            needs = chance.sample(below, min(2, len(below)))
            script = f"mkdir $out/share; cat /proc/sys/kernel/random/uuid > $out/share/{name}"
            script += "".join(f"; test -s /usr/share/{need}" for need in needs)
            site.recipe(name, script, requires=needs)
    site.recipe("unused", "echo > $out/file")
    unused = site.realise("unused")
    with site.context() as context:
        api.add_roots(context, api.Request(["shell"]))

    stop, rounds = threading.Event(), queue.Queue()

    def keep_collecting():
        while not stop.wait(0.1):
            with site.context() as context:
                rounds.put(collect(context, Limits(older_than=0), ["store"]))

    with ThreadPoolExecutor(17) as pool, contextlib.ExitStack() as stack:
        collector = pool.submit(keep_collecting)
        stack.callback(stop.set)
        users = []
        for number in range(16):
            # On a busy machine, one gc could otherwise outlast them all.
            if number % 4 == 0:
                rounds.get(timeout=600)
            command = [sys.executable, "-c", USER, *chance.sample(LAYERS[1] + LAYERS[2], 2)]
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            options = {"env": site.environment(), "cwd": REPOSITORY, "text": True}
            users.append(subprocess.Popen(command, **pipes, **options))
            stack.callback(users[-1].kill)
        for user, line in [(user, pool.submit(user.stdout.readline)) for user in users]:
            assert line.result(600) == "realised\n", user.communicate()[1]
        stop.set()
        collector.result(600)
        with site.context() as context:
            collect(context, Limits(older_than=0), ["store"])
        outputs = [user.communicate(timeout=600) for user in users]

    assert [user.returncode for user in users] == [0] * 16, outputs
    names = sorted(name for layer in LAYERS for name in layer)
    built = re.findall(r"^(\S+): built ", "".join(said for _, said in outputs), re.MULTILINE)
    assert sorted(built) == names
    seen = {line for printed, _ in outputs for line in printed.splitlines()}
    assert sorted(line.split()[0] for line in seen) == names
    assert not unused.exists()
    site("verify")
