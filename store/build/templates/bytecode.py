"""Compile the listed files into another directory. Runs in the sandbox, under the build's Python.

The bytecode of the file with index 7 in the list is named as if its source were `7.py`. A second
tree of directories would be slow to make and to remove.

A file's bytecode can depend on what the process compiled before it. So each directory gets a new
process, and its files then come out the same in every import that holds them, at any job count.
"""

import gc
import importlib.util
import marshal
import os
import sys
import warnings

# PEP 552: the flags of hash-based bytecode that Python checks, and that it does not.
CHECKED, UNCHECKED = b"\x03\0\0\0", b"\x01\0\0\0"
# The code of a module with a site. As Python loads bytecode, it sets co_filename to the source.
# It binds no name in the module, and is one line, so that a traceback shows no wrong line number.
RUN_SOURCE = """(
    lambda builtins, loader, name: builtins.exec(
        loader.source_to_code(loader.get_data(name), name), builtins.globals()
    )
)(
    __import__("builtins"),
    __import__("_frozen_importlib_external").SourceFileLoader("", ""),
    (lambda: 0).__code__.co_filename,
)""".replace("\n", "")
# The modules that lie directly in these belong to different packages.
SHARED = ("site-packages", "dist-packages")


def write(index, level, data):
    name = os.path.join(sys.argv[2], str(index) + ".py")
    with open(importlib.util.cache_from_source(name, optimization=level), "xb") as file:
        file.write(data)


def replace_header(index, name, level, header):
    """Copy the bytecode that came with `name`, with `header`. False if this Python has none."""
    target = importlib.util.cache_from_source(name, optimization=level)
    if os.path.islink(target) or not os.path.isfile(target):
        return False
    with open(target, "rb") as file:
        shipped = file.read()
    if shipped[:4] != header[:4]:
        return False
    write(index, level, header + shipped[len(header) :])
    return True


def compile_file(index, name, has_sites):
    with open(name, "rb") as file:
        source = file.read()
    flags = UNCHECKED if has_sites else CHECKED
    header = importlib.util.MAGIC_NUMBER + flags + importlib.util.source_hash(source)
    for level in (1, 2):
        replace_header(index, name, level, header)
    if replace_header(index, name, "", header):
        return
    try:
        code = compile(RUN_SOURCE if has_sites else source, name, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, OverflowError):
        # Templates and tests' samples, which pip and conda pass over too.
        return
    write(index, "", header + marshal.dumps(code))


warnings.simplefilter("ignore")
batches = {}
with open(sys.argv[1], "rb") as listing:
    for index, line in enumerate(map(os.fsdecode, listing.read().split(b"\0"))):
        name, has_sites = line[1:], line[0] == "S"
        directory = os.path.dirname(name)
        batch = batches.setdefault(name if directory.endswith(SHARED) else directory, [])
        batch.append((index, name, has_sites))
# Each child would otherwise set the compiler up anew, and copy the pages that a collection touches.
compile("", "", "exec")
gc.disable()
running = failed = 0
for batch in batches.values():
    if running == int(os.environ["JOBS"]):
        failed |= os.wait()[1]
        running -= 1
    if os.fork() == 0:
        for index, name, has_sites in batch:
            compile_file(index, name, has_sites)
        os._exit(0)
    running += 1
for _ in range(running):
    failed |= os.wait()[1]
sys.exit(bool(failed))
