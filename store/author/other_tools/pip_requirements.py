"""Read pip's requirements files as pip does."""

import argparse
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import urljoin

from msgspec.structs import replace

from derivations.errors import InputError
from derivations.recipes.project_pin_tables import requirement_text
from derivations.recipes.read_toml_files import decode_text, read_text
from derivations.recipes.recipe import Build
from derivations.url_parsing import Address, parse_address
from store.author.other_tools.parse_pip_requirement import read_requirement
from store.author.other_tools.requested_packages import AskedPin, PackageList
from store.fetch.downloads import downloads_for
from store.registries.requested_indexes import Kind

_PLACES: dict[str, Kind] = {
    "--index-url": "index",
    "--extra-index-url": "extra-index",
    "--find-links": "find-links",
}
# These choose among an index's files, or say how to reach it. A lock shows what it has chosen.
_IDLE_OPTIONS = (
    "--only-binary",
    "--all-releases",
    "--only-final",
    "--trusted-host",
    "--use-feature",
)
_IDLE_FLAGS = ("--pre", "--prefer-binary", "--no-require-hashes")
_BUILD_OPTIONS = ("--no-binary", "--global-option", "--install-option")
_OTHER_NAMES = {
    "--requirement": ["-r"],
    "--constraint": ["-c"],
    "--editable": ["-e"],
    "--index-url": ["-i", "--pypi-url"],
    "--extra-index-url": [],
    "--find-links": ["-f"],
    "--config-settings": ["-C"],
    "--hash": [],
}


class _File(NamedTuple):
    path: str
    # Where each stands, and its text.
    lines: Iterator[tuple[str, str]]
    is_constraint: bool = False
    # If it was downloaded. `path` is then the part of this that is safe to print.
    address: Address | None = None


def read_requirements(
    found: PackageList, path: str, lines: Iterable[tuple[str, str]] | None = None
) -> None:
    """Read the file and those that it includes. Raises InputError.

    If `lines` are given, they are read in place of the file: they are the `pip` items of conda's
    environment file, each as a pair of its place for errors and its text.
    """
    reader = _Reader(found, path if lines is not None else "")
    # A list and not recursion, as includes may be nested to any depth.
    files = [_File(path, _logical_lines(path, read_text(path)) if lines is None else iter(lines))]
    reading, done = {os.path.realpath(path)}, set[tuple[str, bool]]()
    while files:
        if not (line := next(files[-1].lines, None)):
            reading.remove(os.path.realpath(files.pop().path))
        elif other := reader.take(*line, files[-1]):
            if (real := os.path.realpath(other.path)) in reading:
                raise InputError("cycle", f"{other.path} includes itself", "remove one -r or -c")
            if (real, other.is_constraint) not in done:
                done.add((real, other.is_constraint))
                reading.add(real)
                files.append(other)
    if reader.needs_hashes and not found.hashes:
        problem = f"{reader.needs_hashes} says --require-hashes, and no requirement has a --hash"
        raise InputError("bad-value", problem, "add the hashes, or remove the option")


def add_constraint(found: PackageList, pin: AskedPin) -> None:
    if pin.spec.own_source:
        problem = f"{pin.where}: a constraint gives {pin.name} by its address or path"
        raise InputError("bad-address", problem, "list it as a requirement")
    found.constraints.append(requirement_text(pin.name, replace(pin.spec, extras=())))


def _logical_lines(path: str, text: str) -> Iterator[tuple[str, str]]:
    start, joined = 1, ""
    for number, line in enumerate([*text.splitlines(), ""], 1):
        start = start if joined else number
        if line.endswith("\\") and not line.lstrip().startswith("#"):
            joined += line[:-1]
        else:
            yield f"{path}:{start}", f"{joined} {line}" if line.startswith("#") else joined + line
            joined = ""


class _Reader:
    def __init__(self, found: PackageList, conda_file: str) -> None:
        self._found = found
        # Paths start where pip runs. conda runs it beside its own file.
        self._directory = os.path.dirname(conda_file) or "."
        # Where --require-hashes stands.
        self.needs_hashes = ""
        self._parser = parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
        for name in dict.fromkeys([*_OTHER_NAMES, *_IDLE_OPTIONS, *_BUILD_OPTIONS]):
            parser.add_argument(name, *_OTHER_NAMES.get(name, ()), dest=name, action="append")
        for name in (*_IDLE_FLAGS, "--no-index", "--require-hashes"):
            parser.add_argument(name, dest=name, action="append_const", const="")
        # An ambiguous abbreviation would print the line, and end the process.
        parser.error = _raise_value_error  # type: ignore[method-assign, assignment]

    def take(self, where: str, line: str, file: _File) -> _File | None:
        """Record one line of a requirements file. Return the file that it includes, if any."""
        written = re.sub(r"(^|\s)#.*", "", line)
        line = re.sub(
            r"\$\{([A-Z0-9_]+)\}", lambda name: os.environ.get(name[1]) or name[0], written
        )
        if file.address and line != written:
            problem = f"{where}: a downloaded file may not read your variables"
            raise InputError("bad-value", problem, "check the file, and include a local copy")
        if unset := re.search(r"\$\{[A-Z0-9_]+\}", line):
            raise InputError("bad-value", f"{where}: {unset[0]} is not set", "set that variable")
        text, *rest = re.split(r"(?:^|\s)(?=--?[a-zA-Z])", line.strip(), maxsplit=1)
        options = self._options(where, "".join(rest))
        if editable := options.pop("--editable", []):
            text = editable[0]
        if text := text.strip():
            pin = self._pin(where, text, bool(editable), options.pop("--config-settings", []))
            if line != written and (pin.spec.git or pin.spec.url):
                problem = f"{where}: a variable in the address of {pin.name} may hold a secret"
                hint = "write the address out, and put any login into ~/.netrc"
                raise InputError("bad-address", problem, hint)
            self._take_hashes(pin, options.pop("--hash", []))
            if file.is_constraint:
                add_constraint(self._found, pin)
            else:
                self._found.add_pin(pin)
        elif "--hash" in options:
            hint = "end the line above with \\"
            raise InputError("syntax", f"{where}: --hash belongs to no requirement", hint)
        included = None
        for option, values in options.items():
            for value in values:
                if option not in ("--requirement", "--constraint"):
                    self._take_option(where, option, value, file)
                elif included or text:
                    problem = f"{where}: {option} must stand alone on its line"
                    raise InputError("bad-value", problem, "give it a line of its own")
                else:
                    included = self._included(where, value, file, option == "--constraint")
        return included

    def _included(self, where: str, name: str, file: _File, is_constraint: bool) -> _File:
        if not (file.address or "://" in name):
            path = os.path.join(os.path.dirname(file.path), name)
            return _File(path, _logical_lines(path, read_text(path)), is_constraint)
        if file.address:
            address = file.address.link(urljoin(file.address.reveal(), name))
        else:
            address = parse_address(name, where)
        text = decode_text(downloads_for(self._found.context).read(address), str(address)).text
        return _File(str(address), _logical_lines(str(address), text), is_constraint, address)

    def _options(self, where: str, text: str) -> dict[str, list[str]]:
        try:
            given = vars(self._parser.parse_args(shlex.split(text))) if text else {}
        except (argparse.ArgumentError, ValueError):
            hint = "write one requirement or option a line, such as --index-url ADDRESS"
            raise InputError("syntax", f"{where}: pip would not take this option", hint) from None
        return {option: values for option, values in given.items() if values}

    def _take_option(self, where: str, option: str, value: str, file: _File) -> None:
        said, found = f"{where} says {option}", self._found
        if option in _PLACES:
            beside = os.path.join(os.path.dirname(file.path), value)
            place = beside if option == "--find-links" and os.path.exists(beside) else value
            found.demand(_PLACES[option], said, place)
        elif option == "--no-index":
            found.demand("no-index", said)
        elif option == "--require-hashes":
            self.needs_hashes = where
        elif option == "--no-binary":
            for name in filter(None, value.split(",")):
                if name == ":none:":
                    found.no_binary = False
                else:
                    found.add_no_binary(name == ":all:" or [name])
        else:
            found.leave_out(where, option, "a project has no such option")

    def _pin(self, where: str, text: str, is_editable: bool, settings: list[str]) -> AskedPin:
        pin = read_requirement(self._found, where, text, self._directory)
        spec = replace(pin.spec, editable=is_editable)
        if settings and spec.own_source:
            spec = replace(spec, build=Build(args=tuple(settings)))
        elif settings:
            why = "to build it with them, give the pin build.args"
            self._found.leave_out(where, "--config-settings", why)
        return pin._replace(spec=spec)

    def _take_hashes(self, pin: AskedPin, hashes: list[str]) -> None:
        known = self._found.hashes
        if hashes and self._found.applies(pin.spec.marker):
            digests = [h[7:].lower() for h in hashes if re.fullmatch("sha256:[0-9A-Fa-f]{64}", h)]
            # Where two lines give hashes for one package, pip takes a file that both allow.
            earlier = known.get(pin.name, digests)
            known[pin.name] = [digest for digest in dict.fromkeys(digests) if digest in earlier]
            if not known[pin.name]:
                problem = f"no --hash of {pin.name} is a SHA-256 that its other lines allow"
                hint = "write --hash=sha256: and 64 hex digits"
                raise InputError("bad-value", f"{pin.where}: {problem}", hint)


def _raise_value_error(message: str) -> None:
    raise ValueError(message)
