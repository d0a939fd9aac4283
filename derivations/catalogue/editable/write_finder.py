"""Install into $out what makes an installed Python package editable.

The arguments are the package's name, and the directory on the user's machine of which `own` is a
copy. Backends lay a package out in many ways, so its modules are found there by their content.
"""

import os
import re
import sys
from collections import Counter, defaultdict
from importlib import metadata
from pathlib import Path


def find_places(package: metadata.Distribution) -> dict[str, str]:
    """Return where each top-level name of `package` lies in `own`, as `Finder` takes it."""
    by_content = defaultdict(list)
    for source in filter(Path.is_file, sorted(Path("own").rglob("*.py"))):
        by_content[source.read_bytes()].append(source.relative_to("own").with_suffix("").parts)
    votes: dict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
    for file in package.files or ():
        top, *below = file.with_suffix("").parts
        if file.suffix == ".py" and top.isidentifier() and os.path.isfile(file.locate()):
            for parts in by_content[file.read_binary()]:
                place, rest = parts[: len(parts) - len(below)], parts[len(parts) - len(below) :]
                if list(rest) == below:
                    votes[top][place] += 1
    return {
        top: "/".join(max(found, key=lambda p: (found[p], p[-1:] == (top,), -len(p))))
        for top, found in votes.items()
    }


def main(name: str, directory: str) -> None:
    if not (places := find_places(metadata.distribution(name))):
        sys.exit(f"error: {name} installs none of its own Python files: remove editable = true")
    whole = {top: os.path.join(directory, place).rstrip("/") for top, place in places.items()}
    module = "_editable_" + re.sub(r"\W", "_", name)
    site = Path(os.environ["out"], os.environ["site_packages"])  # noqa: SIM112
    site.mkdir(parents=True)
    start = f"\n\nsys.meta_path.insert(0, Finder({whole!a}))\n"
    (site / f"{module}.py").write_text(Path("finder.py").read_text() + start)
    (site / f"{module}.pth").write_text(f"import {module}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
