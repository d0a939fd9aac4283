"""Import the top-level packages and the compiled modules of one installed pin, and print how many.

    python3 import_pin.py NAME

It runs on the project's Python, which may be as old as 3.9.
"""

import importlib
import importlib.metadata
import importlib.util
import os
import sys
from importlib.machinery import PathFinder

# Some sources install these beside their package by mistake.
NO_PART_OF_IT = ("test", "tests", "doc", "docs", "examples")


def modules_of(files):
    """Return the names of the modules to import, each as a tuple of its parts."""
    sources = {
        file.parts[:-1] if file.name == "__init__.py" else (*file.parts[:-1], file.stem)
        for file in files
        if file.suffix == ".py" and file.name != "__main__.py"
    }
    top = {s for s in sources if not any(s[:count] in sources for count in range(len(s)))}
    compiled = {
        (*file.parts[:-1], file.name.partition(".")[0])
        for file in files
        if file.suffix == ".so" and (".cpython-" in file.name or ".abi3." in file.name)
    }
    # One below a plain directory is a bundled copy, which its owner loads from another path.
    compiled = {
        parts
        for parts in compiled
        if all(parts[:count] in sources for count in range(2, len(parts)))
    }
    return [
        parts
        for parts in (*sorted(top), *sorted(compiled))
        if parts and all(map(str.isidentifier, parts)) and parts[0] not in NO_PART_OF_IT
    ]


def main():
    del sys.path[0]
    pin = importlib.metadata.distribution(sys.argv[1])
    modules = modules_of(pin.files)
    for parts in modules:
        found = importlib.util.find_spec(parts[0]) if len(parts) == 1 else None
        importlib.import_module(".".join(parts))
        own = PathFinder.find_spec(parts[0], [os.fspath(pin.locate_file(""))])
        # The standard library hides a backport, such as argparse.
        if found and own.origin != found.origin:
            sys.modules[own.name] = importlib.util.module_from_spec(own)
            own.loader.exec_module(sys.modules[own.name])
    print(len(modules))


if __name__ == "__main__":
    main()
