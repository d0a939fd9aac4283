"""Compile the listed files. Runs in the sandbox, under the package's own Python.

A file's bytecode can depend on what the process compiled before it. So each directory gets a new
process, and its files then come out the same in every import that holds them, at any job count.
"""

import gc
import importlib.util
import marshal
import os
import sys
import warnings

# PEP 552: the flags that mean "hash-based, unchecked".
UNCHECKED = b"\x01\0\0\0"
# The modules that lie directly in these belong to different packages.
SHARED = ("site-packages", "dist-packages")


def compile_file(name):
    with open(name, "rb") as file:
        source = file.read()
    try:
        code = compile(source, name, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, OverflowError):
        # Templates and tests' samples, which pip and conda pass over too.
        return
    target = importlib.util.cache_from_source(name)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    if os.path.lexists(target):
        os.unlink(target)
    with open(target, "xb") as file:
        head = importlib.util.MAGIC_NUMBER + UNCHECKED + importlib.util.source_hash(source)
        file.write(head + marshal.dumps(code))


warnings.simplefilter("ignore")
batches = {}
with open(sys.argv[1], "rb") as listing:
    for name in map(os.fsdecode, listing.read().split(b"\0")):
        folder = os.path.dirname(name)
        batches.setdefault(name if folder.endswith(SHARED) else folder, []).append(name)
# Each child would otherwise set the compiler up anew, and copy the pages that a collection touches.
compile("", "", "exec")
gc.disable()
running = failed = 0
for batch in batches.values():
    if running == int(os.environ["JOBS"]):
        failed |= os.wait()[1]
        running -= 1
    if os.fork() == 0:
        for name in batch:
            compile_file(name)
        os._exit(0)
    running += 1
for _ in range(running):
    failed |= os.wait()[1]
sys.exit(bool(failed))
