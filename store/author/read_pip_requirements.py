"""Read pip's requirements files as pip does."""

import argparse
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
from packaging.requirements import InvalidRequirement, Requirement

from derivations.addresses import Secret
from derivations.errors import InputError
from derivations.recipes.platforms import Platform
from derivations.recipes.python_names_and_markers import applies, project_name
from derivations.recipes.read_toml_files import read_text
from store.author.python_project import read_python_project
from store.registries.requested_indexes import Demand, Kind

OWN_RECIPE = "remove that, give the package a recipe with `store new SOURCE`, and require it"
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
_BUILD_OPTIONS = ("--no-binary", "--config-settings", "--global-option", "--install-option")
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
_NOT_A_NAME = re.compile(r"^[^;]*([/\\@]|^\.|\.(whl|zip|tar\.gz)\s*(;|$))")


class Requirements(msgspec.Struct):
    """What a requirements file asks for. `packages` and `constraints` serve as ordered sets."""

    packages: dict[str, None] = {}
    constraints: dict[str, None] = {}
    omit: list[str] = []
    hashes: dict[str, list[str]] = {}
    demands: list[Demand] = []
    # What is not carried over: where it stands, and why. None repeats an address.
    left_out: list[str] = []


class _File(NamedTuple):
    path: str
    # Where each stands, and its text.
    lines: Iterator[tuple[str, str]]
    is_constraint: bool = False


def read_requirements(
    path: str, platform: Platform, lines: Iterable[tuple[str, str]] | None = None
) -> Requirements:
    """Read the file and those that it includes. Raises InputError.

    If `lines` are given, they are read in place of the file: they are the `pip` items of conda's
    environment file, each as a pair of its place for errors and its text.
    """
    reader = _Reader(platform)
    # A list and not recursion, as includes may be nested to any depth.
    files = [_File(path, _logical_lines(path) if lines is None else iter(lines))]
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
    if reader.needs_hashes and not reader.found.hashes:
        problem = f"{reader.needs_hashes} says --require-hashes, and no requirement has a --hash"
        raise InputError("bad-value", problem, "add the hashes, or remove the option")
    return reader.found


def _logical_lines(path: str) -> Iterator[tuple[str, str]]:
    start, joined = 1, ""
    for number, line in enumerate([*read_text(path).splitlines(), ""], 1):
        start = start if joined else number
        if line.endswith("\\") and not line.lstrip().startswith("#"):
            joined += line[:-1]
        else:
            yield f"{path}:{start}", f"{joined} {line}" if line.startswith("#") else joined + line
            joined = ""


class _Reader:
    def __init__(self, platform: Platform) -> None:
        self.found = Requirements()
        # Where --require-hashes stands.
        self.needs_hashes = ""
        self._platform = platform
        self._parser = parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
        for name in dict.fromkeys([*_OTHER_NAMES, *_IDLE_OPTIONS, *_BUILD_OPTIONS]):
            parser.add_argument(name, *_OTHER_NAMES.get(name, ()), dest=name, action="append")
        for name in (*_IDLE_FLAGS, "--no-index", "--require-hashes"):
            parser.add_argument(name, dest=name, action="append_const", const="")
        # An ambiguous abbreviation would print the line, and end the process.
        parser.error = _raise_value_error  # type: ignore[method-assign, assignment]

    def take(self, where: str, line: str, file: _File) -> _File | None:
        """Record one line of a requirements file. Return the file that it includes, if any."""
        line = re.sub(r"(^|\s)#.*", "", line)
        line = re.sub(r"\$\{([A-Z0-9_]+)\}", lambda name: os.environ.get(name[1]) or name[0], line)
        text, *rest = re.split(r"(?:^|\s)(?=--?[a-zA-Z])", line.strip(), maxsplit=1)
        options = self._options(where, "".join(rest))
        hashes = options.pop("--hash", [])
        if text := text.strip():
            self._take_requirement(where, text, hashes, file)
        elif hashes:
            hint = "end the line above with \\"
            raise InputError("syntax", f"{where}: --hash belongs to no requirement", hint)
        included = None
        for option, values in options.items():
            for value in values:
                if option not in ("--requirement", "--constraint"):
                    self._take_option(where, option, value, file)
                elif "://" in value or included or text:
                    problem = (
                        f"{where}: {option} must stand alone on its line, and name a local file"
                    )
                    raise InputError("bad-value", problem, "download the file if it has an address")
                else:
                    path = os.path.join(os.path.dirname(file.path), value)
                    included = _File(path, _logical_lines(path), option == "--constraint")
        return included

    def _options(self, where: str, text: str) -> dict[str, list[str]]:
        try:
            given = vars(self._parser.parse_args(shlex.split(text))) if text else {}
        except (argparse.ArgumentError, ValueError):
            hint = "write one requirement or option a line, such as --index-url ADDRESS"
            raise InputError("syntax", f"{where}: pip would not take this option", hint) from None
        return {option: values for option, values in given.items() if values}

    def _take_option(self, where: str, option: str, value: str, file: _File) -> None:
        said, demands = f"{where} says {option}", self.found.demands
        if option in _PLACES:
            beside = os.path.join(os.path.dirname(file.path), value)
            place = beside if option == "--find-links" and os.path.exists(beside) else value
            demands.append(Demand(_PLACES[option], said, Secret(place)))
        elif option == "--no-index":
            demands.append(Demand("no-index", said))
        elif option == "--require-hashes":
            self.needs_hashes = where
        elif option == "--editable":
            self._take_source(where, value, file)
        elif option in _BUILD_OPTIONS and value != ":none:":
            problem = f"{where} asks for a build from source with {option}"
            demands.append(Demand("own-source", problem, way_out=OWN_RECIPE))
        else:
            self.found.left_out.append(f"{where}: {option}: a recipe has no such option")

    def _take_source(self, where: str, text: str, file: _File) -> None:
        """Handle a requirement that is an address or a path.

        The project's own code (`.`) is left out with a note. Any other will be refused.
        """
        if not re.fullmatch(r"(file:)?\./?(\[.*\])?", text):
            named = re.match(r"[\w.-]+(?=(\[.*?\])?\s+@)", text)
            said = f"{where} gives {named[0] if named else 'a package'} by its address or path"
            self.found.demands.append(Demand("own-source", said, way_out=OWN_RECIPE))
            return
        advice = "give it a recipe with `store new .`, then use `store develop`"
        self.found.left_out.append(f"{where}: the project's own code: {advice}")
        # So that a pin which needs it does not bring the index's package of that name.
        for directory in (".", os.path.dirname(file.path)):
            name = read_python_project(directory, self._platform).name
            if name and name not in self.found.omit:
                self.found.omit.append(name)

    def _take_requirement(self, where: str, text: str, hashes: list[str], file: _File) -> None:
        if _NOT_A_NAME.search(text):
            return self._take_source(where, text, file)
        try:
            wanted = Requirement(text)
        except InvalidRequirement:
            hint = "write it as pip takes it, such as rich==14.0.0; conda's file must end in .yml"
            raise InputError("syntax", f"{where}: this is not a requirement", hint) from None
        (self.found.constraints if file.is_constraint else self.found.packages)[text] = None
        if hashes and applies(wanted, self._platform):
            name = project_name(wanted.name)
            digests = [h[7:].lower() for h in hashes if re.fullmatch("sha256:[0-9A-Fa-f]{64}", h)]
            # Where two lines give hashes for one package, pip takes a file that both allow.
            earlier = self.found.hashes.get(name, digests)
            self.found.hashes[name] = [d for d in dict.fromkeys(digests) if d in earlier]
            if not self.found.hashes[name]:
                problem = f"{where}: no --hash of {name} is a SHA-256 that its other lines allow"
                raise InputError("bad-value", problem, "write --hash=sha256: and 64 hex digits")


def _raise_value_error(message: str) -> None:
    raise ValueError(message)
