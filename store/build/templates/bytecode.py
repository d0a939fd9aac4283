"""Compile the listed files. Runs in the sandbox, under the package's own Python."""

import gc
import os
import py_compile
import sys
import warnings

warnings.simplefilter("ignore")
with open(sys.argv[1], "rb") as listing:
    names = [os.fsdecode(name) for name in listing.read().split(b"\0")]
# Each child would otherwise set the compiler up anew, and copy the pages that a collection touches.
compile("", "", "exec")
gc.disable()
running = failed = 0
for name in names:
    if running == int(os.environ["JOBS"]):
        failed |= os.wait()[1]
        running -= 1
    # A process for each, or a file's bytecode would depend on what was compiled before it.
    if os.fork() == 0:
        mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
        py_compile.compile(name, dfile=name, invalidation_mode=mode, quiet=2)
        os._exit(0)
    running += 1
for _ in range(running):
    failed |= os.wait()[1]
sys.exit(bool(failed))
