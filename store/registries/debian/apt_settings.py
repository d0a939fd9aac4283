"""Find the Debian archives among apt's sources."""

import glob
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from derivations.errors import InputError
from store.settings import settings_path

APT_DIRECTORY = "/etc/apt"


def debian_archives() -> list[str]:
    """Return the addresses of the Debian archives that apt uses. Raises InputError if none."""
    # Vendors' archives often end in /debian too, but have other components or their own key.
    urls = [
        url
        for source in _apt_sources()
        if "deb" in source.get("types", "").split()
        and source.get("enabled", "").lower() not in ("no", "false", "off", "0", "disable")
        and "main" in source.get("components", "").split()
        and "debian-archive" in source.get("signed-by", "debian-archive")
        for url in source.get("uris", "").split()
        if re.fullmatch(r"(https?|file):.*/debian(-security)?/?", url)
    ]
    if not urls:
        raise InputError(
            "no-registry",
            "this machine's apt settings name no Debian archive",
            f'add [registries] debian = ["ADDRESS OF A DEBIAN MIRROR"] to {settings_path()}',
        )
    return urls


def _apt_lists() -> tuple[str, str]:
    """Return the paths of apt's sources.list file and its sources.list.d directory."""
    if not (os.environ.get("APT_CONFIG") and shutil.which("apt-config")):
        return f"{APT_DIRECTORY}/sources.list", f"{APT_DIRECTORY}/sources.list.d"
    command = ["apt-config", "shell", "A", "Dir::Etc::sourcelist/f", "B", "Dir::Etc::sourceparts/d"]
    done = subprocess.run(command, capture_output=True, text=True, errors="surrogateescape")
    if done.returncode:
        problem = "apt cannot read the file that APT_CONFIG names"
        raise InputError("syntax", problem, "see `apt-config dump`")
    found = dict(word.split("=", 1) for word in shlex.split(done.stdout))
    return found.get("A", os.devnull), found.get("B", os.devnull)


def _apt_sources() -> Iterator[dict[str, str]]:
    """Yield each of apt's sources as a dict of lower-case deb822 fields, such as `uris`."""
    main, parts = _apt_lists()
    others = (path for path in glob.glob(f"{parts}/*") if path.endswith((".list", ".sources")))
    for path in filter(os.path.isfile, [main, *sorted(others)]):
        text = re.sub(r"(?m)^#.*\n?", "", Path(path).read_text(errors="replace"))
        if path.endswith(".sources"):
            for stanza in re.split(r"\n\s*\n", text):
                fields = re.findall(r"(?m)^([\w-]+):(.*(?:\n[ \t].*)*)", stanza)
                yield {name.lower(): value.strip() for name, value in fields}
            continue
        line = r"(?m)^[ \t]*deb[ \t]+(?:\[(.*?)\][ \t]*)?(\S+)[ \t]+\S+([^#\n]*)"
        for options, url, components in re.findall(line, text):
            given = dict(re.findall(r"(\S+?)=(\S+)", options))
            yield given | {"types": "deb", "uris": url, "components": components}
