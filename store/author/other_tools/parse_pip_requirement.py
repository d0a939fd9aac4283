"""Read one requirement as pip and uv take it: by name, by address or by path."""

import os
import re
from pathlib import Path
from urllib.parse import parse_qs, unquote

from msgspec.structs import replace

from derivations.errors import InputError
from derivations.recipes.project_pin_tables import PinSpec
from store.author.other_tools.requested_packages import AskedPin, PackageList
from store.author.read_python_metadata import read_python_project
from store.author.write_pin_tables import spec_of

_ARCHIVE = r"\.(whl|zip|tgz|tar(\.(gz|bz2|xz))?)"
_NAMED = re.compile(r"[A-Za-z0-9][\w.-]*\s*(\[[^\]]*\])?\s*@(?![\w.-]+:[^/])|[\w.-]+\s*@\s*file:")
_PLACE = re.compile(rf"[^;]*([/\\@]|{_ARCHIVE}\s*(\[|;|$))|\.|file:")
_PARTS = re.compile(r"(?P<place>.*?)(?P<extras>\[[^\]]*\])?(?:\s*;\s*(?P<marker>[^/]*))?")
_OTHER_SYSTEM = re.compile(r"(hg|svn|bzr)\+")


def read_requirement(found: PackageList, where: str, text: str, directory: str) -> AskedPin:
    """Return the pin that `text` asks for. A path starts at `directory`. Raises InputError."""
    if _PLACE.match(text) and not _NAMED.match(text):
        text = _with_name(found, where, text, directory)
    try:
        name, spec = spec_of(text)
    except InputError:
        hint = "write it as pip takes it, such as rich==14.0.0"
        if re.match(r"[\w.-]+=[^=]", text):
            hint += "; a list for conda must hold the comment `# conda create`"
        raise InputError("syntax", f"{where}: this is not a requirement", hint) from None
    if _OTHER_SYSTEM.match(spec.url):
        hint = "check it out, and give its directory in place of the address"
        raise InputError("bad-address", f"{where}: {name} is in a repository other than git", hint)
    return AskedPin(name, with_absolute_path(spec, directory), where)


def with_absolute_path(spec: PinSpec, directory: str) -> PinSpec:
    if not spec.path:
        return spec
    path = os.path.join(directory, os.path.expanduser(spec.path.removeprefix("file:")))
    return replace(spec, path=os.path.abspath(path))


def _with_name(found: PackageList, where: str, text: str, directory: str) -> str:
    """Return a bare address or path in the form `NAME @ ADDRESS`."""
    parts = _PARTS.fullmatch(text)
    assert parts
    place = re.sub(r"^git\+git@([^/:]+):", r"git+ssh://git@\1/", parts["place"].strip())
    address, mark, fragment = place.partition("#")
    keys = {key: values[0] for key, values in parse_qs(fragment).items()}
    egg = re.match(r"([\w.-]*)(\[.*\])?", keys.get("egg", ""))
    assert egg
    name, extras = egg[1], parts["extras"] or egg[2] or ""
    if "://" not in address or address.startswith("file:"):
        path = unquote(re.sub("^file:(//)?", "", address)) if "file:" in address else address
        path = os.path.abspath(os.path.join(directory, os.path.expanduser(path)))
        address = Path(path).as_uri()
        top = os.path.join(path, keys.get("subdirectory", ""))
        name = name or read_python_project(top, found.platform).name
        if not os.path.exists(path):
            raise InputError("unreadable", f"{where}: {path} is not there", "check the path")
    name = name or _name_in_address(found, where, address, keys.get("subdirectory", ""))
    marker = f" ; {parts['marker']}" if parts["marker"] else ""
    return f"{name}{extras} @ {address}{mark}{fragment}{marker}"


def _name_in_address(found: PackageList, where: str, address: str, subdirectory: str) -> str:
    path = unquote(address.partition("?")[0]).rstrip("/")
    if file := re.search(rf"/([A-Za-z0-9][\w.-]*?)-[0-9][^/]*{_ARCHIVE}$", path):
        return file[1]
    # A repository, or the archive that a forge makes of one, or a directory.
    path = re.sub(r"(/-)?/(archive|zipball|tarball)/.*", "", path)
    last = re.search(r"://[^/]*(?:/[^@]*)?/([A-Za-z0-9][\w.-]*?)(\.git)?(@.*)?$", path)
    if not last or re.search(f"{_ARCHIVE}$", last[1]):
        problem = f"{where}: the address does not tell the package's name"
        raise InputError("bad-value", problem, "write NAME @ ADDRESS")
    name = os.path.basename(subdirectory.rstrip("/")) or last[1]
    found.notes.append(f"{where} gives no name, so the pin is called {name}; correct that if wrong")
    return name
