"""A program that runs rattler, the conda solver: a Question on stdin, an Answer on stdout.

It is a process of its own because the solver's threads cannot be joined, and crash a Python that
shuts down while they run. It imports nothing of ours, so that it starts from its file.
"""

import asyncio
import os
import re
import sys
from collections.abc import Iterator, Sequence

import msgspec
from rattler import (
    Channel,
    ChannelConfig,
    GenericVirtualPackage,
    MatchSpec,
    PackageName,
    PackageRecord,
    RepoDataRecord,
    SparseRepoData,
    Version,
    solve_with_sparse_repodata,
)
from rattler.exceptions import InvalidMatchSpecError, SolverError
from rattler.package import BuildString


class Package(msgspec.Struct, frozen=True):
    """A conda package for the solver. `file` is empty if one of our recipes builds it instead."""

    name: str
    version: str
    file: str = ""
    sha256: str = ""
    size: int = 0
    license: str = ""
    channel: str = ""


class Question(msgspec.Struct, frozen=True):
    # For each channel, in order of priority: the repodata file of each subdir.
    indexes: dict[str, dict[str, str]]
    specs: Sequence[str]
    constraints: Sequence[str]
    omit: Sequence[str]
    # Each as VERSION or VERSION=BUILD.
    virtual: dict[str, str]
    held: Sequence[Package]
    # These are held too, if the channel has a Python package of the name.
    held_python: Sequence[Package]
    preferred: Sequence[Package]
    # If given, nothing is solved, and the answer has only the newer versions of these.
    to_compare: Sequence[Package] = ()
    # For a held package, those of its constraints that do not count.
    waived: dict[str, list[str]] = {}


class Answer(msgspec.Struct, frozen=True):
    packages: Sequence[Package] = ()
    # The newest version that each spec allows, where an older one was chosen.
    newest: dict[str, str] = {}
    error: str = ""
    in_the_way: Sequence[str] = ()


class _Solver:
    def __init__(self, question: Question) -> None:
        self._question = question
        channels = {n: Channel(n, ChannelConfig(root_dir="/")) for n in question.indexes}
        self._names = {channel.base_url: name for name, channel in channels.items()}
        self._indexes = [
            SparseRepoData(channels[name], subdir, path)
            for name, files in question.indexes.items()
            for subdir, path in files.items()
        ]
        python = (p for p in question.held_python if self._is_python_package(p.name))
        self._held = {p.name: self._find(p) or _record_of(p) for p in (*python, *question.held)}
        self._depends = {name: record.depends for name, record in self._held.items()}
        # What a held package needs is held too, or was omitted: only its bounds are left.
        for name, record in self._held.items():
            bounds = (c for c in record.constrains if c not in question.waived.get(name, ()))
            record.constrains, record.depends = [*bounds, *record.depends], []

    def answer(self) -> Answer:
        if self._question.to_compare:
            return Answer(newest=dict(self._newer_versions()))
        held, specs = list(self._held.values()), self._question.specs
        preferred = [self._find(p) for p in self._question.preferred if self._may_stay(p)]
        try:
            try:
                chosen = self._solve([*specs, *self._held], list(filter(None, preferred)), held)
            except SolverError as error:
                # With what is held only preferred, the result shows what would have to move.
                clashes = dict(self._clashes(self._solve(specs, held, [])))
                return Answer(
                    error="\n".join(clashes.values()) or str(error), in_the_way=[*clashes]
                )
        except (SolverError, InvalidMatchSpecError) as error:
            return Answer(error=str(error))
        if unknown := list(self._unknown_extras(chosen)):
            return Answer(error="\n".join(unknown))
        packages = [self._package_of(chosen[name]) for name in self._chains(chosen)]
        return Answer(packages, dict(self._passed_over(chosen)))

    def _may_stay(self, earlier: Package) -> bool:
        """Return whether it is of the channel that is to supply it. The solver would not check."""
        first = next(self._records(earlier.name), None)
        if earlier.name in self._held or not first:
            return False
        specs = (*self._question.specs, *self._question.constraints)
        named = (MatchSpec(spec).channel for spec in specs if _name_in(spec) == earlier.name)
        address = next((channel.base_url for channel in named if channel), first.channel or "")
        return self._names.get(address) == earlier.channel

    def _newer_versions(self) -> Iterator[tuple[str, str]]:
        for package in self._question.to_compare:
            name = PackageName(package.name)
            versions = [r.version for index in self._indexes for r in index.load_records(name)]
            if (newest := max(versions, default=None)) and newest > Version(package.version):
                yield package.name, str(newest)

    def _solve(
        self, specs: Sequence[str], preferred: list[RepoDataRecord], fixed: list[RepoDataRecord]
    ) -> dict[str, RepoDataRecord]:
        virtual = []
        for name, value in self._question.virtual.items():
            version, _, build = value.partition("=")
            virtual.append(
                GenericVirtualPackage(
                    PackageName(name), Version(version), BuildString(build or "0")
                )
            )
        # Given as text, they would be read more strictly than conda does, which takes blas=2=mkl.
        solving = solve_with_sparse_repodata(
            list(map(MatchSpec, specs)),
            self._indexes,
            locked_packages=preferred,
            pinned_packages=fixed,
            virtual_packages=virtual,
            constraints=list(map(MatchSpec, self._question.constraints)),
        )
        return {record.name.normalized: record for record in asyncio.run(solving)}

    def _chains(self, chosen: dict[str, RepoDataRecord]) -> dict[str, list[str]]:
        """Map each needed package of `chosen` to the packages that lead to it from the request.

        Packages that the recipe's `omit` names are left out.
        """
        chains: dict[str, list[str]] = {}
        followed: set[tuple[str, str]] = set()
        queue = [(spec, list[str]()) for spec in self._question.specs]
        for spec, chain in queue:
            name = _name_in(spec)
            if name not in chosen or (chain and name in self._question.omit):
                continue
            chains.setdefault(name, chain)
            record = chosen[name]
            needs = {"": self._depends.get(name, record.depends), **record.extra_depends}
            for extra in ("", *_extras_in(spec)):
                if (name, extra) not in followed:
                    followed.add((name, extra))
                    queue += [(other, [*chains[name], name]) for other in needs.get(extra, ())]
        return chains

    def _unknown_extras(self, chosen: dict[str, RepoDataRecord]) -> Iterator[str]:
        for spec in self._question.specs:
            if record := chosen.get(name := _name_in(spec)):
                for extra in sorted(set(_extras_in(spec)) - set(record.extra_depends)):
                    known = ", ".join(sorted(record.extra_depends)) or "none"
                    yield f"{name} {record.version} has no extra named {extra}; it has {known}"

    def _clashes(self, free: dict[str, RepoDataRecord]) -> Iterator[tuple[str, str]]:
        """Yield each already installed package that conflicts with the solution `free`, and why.

        `free` was solved as if the packages of the recipe's dependencies could change.
        """
        asked = [("the recipe", [*self._question.specs, *self._question.constraints])]
        for name, chain in (chains := self._chains(free)).items():
            if not self._held.keys() & {name, *chain}:
                who = " -> ".join([*chain, f"{name} {free[name].version}"])
                asked.append((who, [*free[name].depends, *free[name].constrains]))
        for who, specs in reversed(asked):
            for spec in specs:
                if (held := self._held.get(_name_in(spec))) and not MatchSpec(spec).matches(held):
                    yield held.name.normalized, f"{who} needs {spec}"
        for name, held in self._held.items():
            for spec in held.constrains:
                other = _name_in(spec)
                is_new = other in chains and other not in self._held
                if is_new and not MatchSpec(spec).matches(free[other]):
                    who = " -> ".join(chains[other]) or "the recipe"
                    taken = f"{other} {free[other].version}"
                    yield name, f"{who} needs {taken}, but {name} allows only {spec}"

    def _passed_over(self, chosen: dict[str, RepoDataRecord]) -> Iterator[tuple[str, str]]:
        for spec in self._question.specs:
            if (name := _name_in(spec)) in chosen and name not in self._held:
                bounds = [spec, *(c for c in self._question.constraints if _name_in(c) == name)]
                tests = [MatchSpec(bound).matches for bound in bounds]
                versions = [r.version for r in self._records(name) if all(t(r) for t in tests)]
                if versions and max(versions) > chosen[name].version:
                    yield name, str(max(versions))

    def _records(self, name: str) -> Iterator[RepoDataRecord]:
        for index in self._indexes:
            yield from index.load_records(PackageName(name))

    def _find(self, package: Package) -> RepoDataRecord | None:
        found = self._records(package.name) if package.file else ()
        return next((r for r in found if (r.sha256 or b"").hex() == package.sha256.lower()), None)

    def _package_of(self, record: RepoDataRecord) -> Package:
        name, file = record.name.normalized, f"{record.subdir}/{record.file_name}"
        facts = (record.sha256 or b"").hex(), record.size or 0, record.license or ""
        return Package(
            name, str(record.version), file, *facts, self._names.get(record.channel or "", "")
        )

    def _is_python_package(self, name: str) -> bool:
        return any("python" in map(_name_in, record.depends) for record in self._records(name))


def _record_of(package: Package) -> RepoDataRecord:
    """Make up a conda index entry for a package that a dependency has and the channel lacks."""
    build = re.sub(r".*-|\.conda$|\.tar\.bz2$", "", package.file) or "0"
    version = re.sub(r"[-~]", "_", package.version)
    record = PackageRecord(package.name, version, BuildString(build), 0, "noarch")
    file = f"{package.name}-{version}-{build}.conda"
    return RepoDataRecord(record, file, f"file:///held/{file}", "file:///held")


def _name_in(spec: str) -> str:
    return re.split(r"[^\w.-]", spec.strip().rpartition("::")[2], maxsplit=1)[0].lower()


def _extras_in(spec: str) -> list[str]:
    return (MatchSpec(spec).extras or []) if "extras" in spec else []


def _main() -> None:
    question = msgspec.json.decode(sys.stdin.buffer.read(), type=Question)
    try:
        answer = _Solver(question).answer()
    except Exception as error:
        answer = Answer(error=f"rattler cannot read the index or the request: {error}")
    sys.stdout.buffer.write(msgspec.json.encode(answer))
    sys.stdout.buffer.flush()
    os._exit(0)


if __name__ == "__main__":
    _main()
