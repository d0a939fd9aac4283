"""Install a wheel into a prefix, as pip does.

No library does this for us, because the installed bytes must not depend on a library's version.
"""

import csv
import io
import posixpath
import re
import stat
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from typing import IO

from derivations.recipes.platforms import Platform
from derivations.recipes.python_names_and_markers import project_name
from store.base.templates import render
from store.fetch.archives import Unpacker, open_zip, unpacking
from store.objects.file_digest_cache import ScannedFiles
from store.registries.post_install_context import Unpacked

_ENTRY_POINT = re.compile(r"([^=]+?)\s*=\s*([\w.]+)\s*:\s*([\w.]+)\s*(?:\[.*\])?")


def unpack_wheel(
    file: str, directory: str, label: str, platform: Platform, scanned: ScannedFiles | None = None
) -> Unpacked:
    """Install the wheel `file` into the new prefix `directory`. `label` is its original name."""
    project = label.partition("-")[0]
    with (
        unpacking(directory, label, scanned) as unpacker,
        open(file, "rb") as raw,
        open_zip(raw, unpacker) as wheel,
    ):
        try:
            _install(wheel, project, unpacker, platform)
        except (ValueError, KeyError, csv.Error) as error:
            raise unpacker.refuse(f"it is not a valid wheel ({error})") from None
    return Unpacked(project)


def _install(wheel: zipfile.ZipFile, project: str, unpacker: Unpacker, platform: Platform) -> None:
    info, site_packages = _dist_info(wheel, project), platform.site_packages
    # The file's name may be spelt otherwise, and an id covers only the wheel's bytes.
    own_name = info.partition("-")[0]
    scripts = _entry_point_scripts(wheel, info)
    # Each file's digest and size, as the wheel's own RECORD has them.
    rows = csv.reader(wheel.read(f"{info}/RECORD").decode().splitlines())
    recorded = {row[0]: row[1:3] for row in rows if len(row) >= 3}
    installed: dict[str, list[str]] = {}

    def add(path: str, content: IO[bytes], is_executable: bool, facts: Sequence[str] = ()) -> None:
        unpacker.add_file(path, content, is_executable)
        installed[posixpath.relpath(f"/{path}", f"/{site_packages}")] = list(facts or ["", ""])

    for member in wheel.infolist():
        name, mode = member.filename, member.external_attr >> 16
        # Bytecode in a wheel need not match its source, and sealing writes its own.
        if member.is_dir() or "/__pycache__/" in f"/{name}":
            continue
        is_script, path = _destination(name, own_name, platform)
        with wheel.open(member) as content:
            if is_script:
                add(path, _with_interpreter(content), True)
            else:
                add(
                    path, content, stat.S_ISREG(mode) and bool(mode & 0o111), recorded.get(name, ())
                )
    for name, script in scripts.items():
        add(f"bin/{name}", io.BytesIO(script), True)
    add(f"{site_packages}/{info}/INSTALLER", io.BytesIO(b"store\n"), False)
    installed[f"{info}/RECORD"] = ["", ""]
    record = io.StringIO()
    csv.writer(record, lineterminator="\n").writerows(
        [path, *facts] for path, facts in sorted(installed.items())
    )
    unpacker.add_file(
        f"{site_packages}/{info}/RECORD", io.BytesIO(record.getvalue().encode()), False
    )


def _dist_info(wheel: zipfile.ZipFile, project: str) -> str:
    """Return the name of the wheel's metadata directory. Raises ValueError if pip would."""
    tops = {name.partition("/")[0] for name in wheel.namelist()}
    found = [top for top in tops if top.endswith(".dist-info")]
    if len(found) != 1 or not project_name(found[0]).startswith(project_name(project)):
        raise ValueError(f"it must have one .dist-info directory, named after {project}")
    if not re.search(rb"(?im)^Wheel-Version:[ \t]*1\.", wheel.read(f"{found[0]}/WHEEL")):
        raise ValueError("its Wheel-Version is not 1")
    return found[0]


def _destination(name: str, project: str, platform: Platform) -> tuple[bool, str]:
    """Return whether the wheel's file `name` is a script, and the path to install it at."""
    if name.startswith("/"):
        raise ValueError(f"the member {name!r} would lie outside its directory")
    top, _, below = name.partition("/")
    # The data directory need not be spelt as in the wheel's own name.
    if not top.endswith(".data"):
        return False, f"{platform.site_packages}/{name}"
    directories = {
        "purelib": platform.site_packages,
        "platlib": platform.site_packages,
        "headers": f"include/python{platform.python}/{project}",
        "scripts": "bin",
        "data": ".",
    }
    scheme, _, path = below.partition("/")
    if scheme not in directories or not path:
        raise ValueError(f"{name} lies in none of {top}/{{{','.join(directories)}}}")
    return scheme == "scripts", f"{directories[scheme]}/{path}"


def _with_interpreter(script: IO[bytes]) -> IO[bytes]:
    """Replace a wheel script's `#!python` with /usr/bin/python3, which is later pointed at ours."""
    data = script.read()
    if data.startswith(b"#!python"):
        data = b"#!/usr/bin/python3\n" + data.partition(b"\n")[2]
    return io.BytesIO(data)


def _entry_point_scripts(wheel: zipfile.ZipFile, info: str) -> dict[str, bytes]:
    """Return the script for each of a wheel's entry points, by name. A later duplicate wins."""
    if (file := f"{info}/entry_points.txt") not in wheel.namelist():
        return {}
    groups: dict[str, list[str]] = defaultdict(list)
    group = ""
    for line in map(str.strip, wheel.read(file).decode().splitlines()):
        if line.startswith("[") and line.endswith("]"):
            group = line.strip("[]")
        elif line and not line.startswith("#"):
            groups[group].append(line)
    scripts = {}
    for line in (*groups["console_scripts"], *groups["gui_scripts"]):
        if not (found := _ENTRY_POINT.fullmatch(line)):
            raise ValueError(f"the script {line!r} is not NAME = MODULE:FUNCTION")
        name, module, function = found.groups()
        top = function.partition(".")[0]
        scripts[name] = render(
            "registries", "entry_point", module=module, top=top, function=function
        )
    return scripts
