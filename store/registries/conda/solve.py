"""Choose versions of conda packages with the solver rattler, from the channel's index."""

import io
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence

import msgspec
import zstandard

from derivations.catalogue import BUILT_IN
from derivations.plan.already_installed_packages import Holding
from derivations.recipes.lockfile import Pin, Used
from derivations.recipes.platforms import Platform
from derivations.recipes.read_toml_files import read_toml
from derivations.recipes.recipe import Import
from store.context import Context
from store.errors import StoreError
from store.fetch.compression import decompressed
from store.registries.conda import rattler_process
from store.registries.conda.channels import CHANNEL, is_public_channel, split_channel, subdir_of
from store.registries.conda.rattler_process import Answer, Package, Question
from store.registries.installed_python_packages import held_distributions
from store.registries.interface import registry_named
from store.registries.solver_types import Problem, Solution, UnsolvableError

# The kernel of the oldest system that a platform's glibc stands for.
_LINUX = "4.18"
_MAX_LINES = 10


def solve_conda(context: Context, problem: Problem) -> Solution:
    request, held = problem.request, problem.held_here()
    named = _named_channels(context, request)
    python = {
        spelling: distribution
        for name, distribution in held_distributions(context, problem).items()
        for spelling in (name, name.replace("-", "_"), f"python-{name}")
        if spelling not in held
    }
    with context.store.scratch() as scratch:
        question = Question(
            indexes={
                name: _write_indexes(context, name, problem.platform, scratch) for name in named
            },
            specs=[_for_solver(spec, named) for spec in request.packages],
            constraints=[
                *(_for_solver(spec, named) for spec in request.prefer),
                f"python {problem.platform.python}.*",
            ],
            omit=request.omit,
            virtual=_virtual_packages(problem),
            held=list(map(_held_package, held.values())),
            held_python=[Package(name, found.version) for name, found in python.items()],
            preferred=list(map(_package, problem.preferred.values())),
            waived=read_toml(f"{BUILT_IN}/imports/conda-constraints.toml"),
        )
        answer = _ask(question)
    if answer.error:
        in_the_way = [held.get(name) or python[name].holding for name in answer.in_the_way]
        raise UnsolvableError(_condensed(answer.error), in_the_way, _virtual_hint(answer.error))
    pins, used = [], []
    for package in answer.packages:
        if holding := held.get(package.name):
            if holding.pin:
                pins.append(holding.pin)
            else:
                used.append(Used(holding.name, holding.version))
        elif package.sha256:
            *facts, channel = msgspec.structs.astuple(package)
            pins.append(msgspec.structs.replace(Pin(*facts), index=_index_of(channel)))
        elif package.name in python:
            used.append(python[package.name].used_as(package.name, "conda"))
        else:
            raise UnsolvableError(f"the index gives no SHA-256 for {package.file}")
    notes = {name: f"not {v}, as it does not fit the rest" for name, v in answer.newest.items()}
    return Solution(pins, used, notes)


def newest_conda(context: Context, platform: Platform, pins: Sequence[Pin]) -> dict[str, str]:
    """Return by name the newest version in its channel of each of `pins` that has a newer one."""
    newest: dict[str, str] = {}
    for index in sorted({pin.index for pin in pins}):
        channel, own = index or CHANNEL, [_package(pin) for pin in pins if pin.index == index]
        with context.store.scratch() as scratch:
            indexes = {channel: _write_indexes(context, channel, platform, scratch)}
            answer = _ask(Question(indexes, (), (), (), {}, (), (), (), own))
        if answer.error:
            raise _unreadable(channel, answer.error)
        newest |= answer.newest
    return newest


def _named_channels(context: Context, request: Import) -> list[str]:
    """Return the channels to read, in order of priority. Those that only a spec names come last."""
    in_specs = (split_channel(spec)[1] for spec in (*request.packages, *request.prefer))
    known = (name for name in in_specs if name in context.settings.channels)
    return list(dict.fromkeys((*request.channels, CHANNEL, *known)))


def _index_of(channel: str) -> str:
    return "" if channel == CHANNEL else channel


def _for_solver(spec: str, named: Sequence[str]) -> str:
    """Rename any other channel in `spec`, as the solver calls the usual one conda-forge."""
    before, channel, after = split_channel(spec)
    is_known = not channel or channel in named or is_public_channel(channel)
    return spec if is_known else before + CHANNEL + after


def _write_indexes(
    context: Context, channel: str, platform: Platform, directory: str
) -> dict[str, str]:
    subdirs = (subdir_of(platform), "noarch")
    return {subdir: _write_index(context, channel, subdir, directory) for subdir in subdirs}


def _write_index(context: Context, channel: str, subdir: str, directory: str) -> str:
    registry = registry_named("conda")
    names = f"{subdir}/repodata.json.zst", f"{subdir}/repodata.json"
    mirrors = registry.places(context.settings, index=_index_of(channel)).urls
    data = registry.read_index(context, *names, mirrors=mirrors)
    with open(path := f"{directory}/{channel}.{subdir}.json", "wb") as file:
        try:
            shutil.copyfileobj(decompressed(io.BytesIO(data)), file)
        except (EOFError, zstandard.ZstdError) as error:
            raise _unreadable(channel, str(error)) from None
    return path


def _unreadable(channel: str, cause: str) -> StoreError:
    problem = f"cannot use the index of the channel {channel}: {cause}"
    return StoreError("download", problem, "try again, or name another mirror in the settings")


def _virtual_packages(problem: Problem) -> dict[str, str]:
    """Return the versions of conda's virtual packages, such as `__glibc`, to solve with.

    The recipe's own override those of its dependencies, and those override the platform's.
    """
    given = {"__glibc": problem.platform.glibc, "__linux": _LINUX, "__unix": "0", "__archspec": "1"}
    for table in (*(holding.recipe.imports for holding in problem.held.values()), problem.request):
        if table:
            given |= dict(text.split("=", 1) for text in table.virtual)
    if "=" not in given["__archspec"]:
        given["__archspec"] += f"={problem.platform.processor}"
    return given


def _virtual_hint(said: str) -> str:
    """Return a hint if the solver's error `said` is about a missing virtual package, else ''."""
    if not (lacking := re.search(r"\b(__[a-z]+)\b(.*?)(?:, for which)? no candidates", said)):
        return ""
    value = "VERSION"
    if lacking[1] == "__archspec":
        # conda puts the kind of processor into the build string.
        kind = re.search(r"x86_64_v\d", lacking[2]) or re.search(r"(?!build)[a-z]\w+", lacking[2])
        value = f"1={kind[0] if kind else 'PROCESSOR'}"
    return f'if every host has it, set import.virtual = ["{lacking[1]}={value}"]'


def _ask(question: Question) -> Answer:
    command = [sys.executable, "-P", rattler_process.__file__]
    done = subprocess.run(command, input=msgspec.json.encode(question), capture_output=True)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        message = f"the conda solver ended with status {done.returncode}: {said}"
        raise StoreError("solver", message, "check that it has enough memory, then retry")
    return msgspec.json.decode(done.stdout, type=Answer)


def _package(pin: Pin) -> Package:
    return Package(pin.name, pin.version, pin.file, pin.sha256, channel=pin.index or CHANNEL)


def _held_package(holding: Holding) -> Package:
    return _package(holding.pin) if holding.pin else Package(holding.name, holding.version)


def _condensed(said: str) -> str:
    """Shorten rattler's message, which repeats a reason for each build that it tried."""
    unique = dict.fromkeys(line.strip(" │├└─") for line in said.strip().splitlines())
    lines = [line if len(line) < 200 else f"{line[:100]} ... {line[-80:]}" for line in unique]
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES // 2 : -_MAX_LINES // 2] = ["..."]
    return "\n".join(lines)
