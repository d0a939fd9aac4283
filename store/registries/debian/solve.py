"""Choose versions of Debian packages from the signed indexes of a platform's suites."""

from derivations.recipes.lockfile import Pin, Used
from store.context import Context
from store.registries.debian.package_index import Package, PackageIndex
from store.registries.debian.resolver import NoSolutionError, Wish, choose_packages
from store.registries.debian.signed_indexes import read_suites, require_current
from store.registries.installed_python_packages import held_distributions
from store.registries.solver_types import Problem, Solution, UnsolvableError


def solve_debian(context: Context, problem: Problem) -> Solution:
    request, suites = problem.request, problem.platform.debian_suites
    if not suites:
        raise UnsolvableError(f"the platform {problem.platform.name} has no debian-suites")
    for text in (*request.packages, *request.prefer):
        if ("/" in text or text in request.prefer) and text.partition("/")[2] not in suites:
            hint = f"write NAME/SUITE, with one of {', '.join(suites)}"
            raise UnsolvableError(f"{text} names no suite of the platform", hint=hint)
    package_index, expired = read_suites(context, suites, problem.platform.cpu.short_name)
    held = problem.held_here()
    python = {
        f"python3-{name}": found
        for name, found in held_distributions(context, problem).items()
        if f"python3-{name}" not in held and package_index.versions(f"python3-{name}")
    }
    fixed = [_held_package(package_index, name, h.version, h.pin) for name, h in held.items()]
    fixed += [_held_package(package_index, name, found.version) for name, found in python.items()]
    earlier = {pin.sha256.lower() for pin in problem.preferred.values()}
    try:
        wish = Wish(request.packages, fixed, set(request.omit), request.prefer, earlier)
        chosen = choose_packages(package_index, wish)
    except NoSolutionError as error:
        in_the_way = [held.get(name) or python[name].holding for name in error.held]
        raise UnsolvableError(str(error), in_the_way) from None
    warnings = require_current(expired, {suites[0], *(p.suite for p in chosen if p not in fixed)})
    asked = {*request.packages, *request.prefer}
    later = {
        p.name: p.suite
        for p in chosen
        if p.suite in suites[1:] and f"{p.name}/{p.suite}" not in asked
    }
    pins = [
        Pin(
            p.name,
            p.version,
            p.file,
            p.sha256,
            p.size,
            suite=later.get(p.name, ""),
            source=p.built_from,
        )
        for p in chosen
        if p.file
    ]
    used = [
        python[p.name].used_as(p.name, "debian")
        if p.name in python
        else Used(p.name, held[p.name].version)
        for p in chosen
        if not p.file
    ]
    notes = {name: f"from {suite}" for name, suite in later.items()}
    return Solution(pins, used, notes, warnings=warnings)


def _held_package(
    package_index: PackageIndex, name: str, version: str, pin: Pin | None = None
) -> Package:
    listed = package_index.versions(name)
    if pin:
        same = (package for package in listed if package.sha256 == pin.sha256.lower())
        return next(same, Package(name, version, "", pin.file, pin.sha256, pin.size))
    # An epoch is Debian's own, so a recipe's version has none.
    epoch = listed[0].version.rpartition(":")[0] if listed and ":" not in version else ""
    return Package(name, f"{epoch}:{version}" if epoch else version)
