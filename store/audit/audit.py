"""Is a store path what its recipe makes? Build it again, and compare."""

from collections.abc import Sequence
from functools import partial

import msgspec

from derivations.derivation import Step, closure
from derivations.errors import Error, InputError
from store import api
from store.audit.causes.findings import Finding
from store.audit.compare import differences, diffoscope
from store.audit.rebuild import Roots, step_of
from store.audit.results import Audit, Copy, Result, difference, summed_up
from store.audit.subjects import DamagedError, Finder, Subject, finder, subject_of
from store.context import Context
from store.errors import CancelledError, StoreError
from store.objects.manifest import MANIFEST_FILE, Manifest, method_of
from store.objects.path import StorePath, path_at


class Options(msgspec.Struct, frozen=True):
    """`against` is a tree or a cache. `trust`, `to` and `key` default to the settings."""

    against: str = ""
    trust: Sequence[str] = ()
    closure: bool = False
    build_requires: bool = False
    deep: bool = False
    sign: bool = False
    to: str = ""
    key: str = ""


def audit(context: Context, request: api.Request, options: Options | None = None) -> Audit:
    """Without `against`, what is not in the store is first realised as usual."""
    options = options or Options()
    if options.sign:
        _require_signing(context, options)
    wanted, results = _choose(context, request, options)
    api.realise_targets(context, [step for step, place in wanted if not place])
    finders = {place: finder(context, place, options.trust) for place in {p for _, p in wanted}}
    roots = Roots(context)
    with roots.open(list({step: None for step, _ in wanted})):
        for step, place in wanted:
            results.append(_audit_step(context, step, finders[place], roots, options))
            context.reporter.event(step.name, f"audit: {results[-1].verdict}")
    return summed_up(results)


def _choose(
    context: Context, request: api.Request, options: Options
) -> tuple[list[tuple[Step, str]], list[Result]]:
    """The steps, dependencies first, each with where to find it; and the paths that have none."""
    # A store path is audited where it lies, and not as the store's own copy.
    placed = {name: path for name in request.names if "/" in name and (path := path_at(name))}
    rest = [name for name in request.names if name not in placed]
    targets = [
        *api.resolve(context, msgspec.structs.replace(request, names=rest)),
        *placed.values(),
    ]
    roots: dict[str, list[Step]] = {}
    undecided = []
    for target in targets:
        if isinstance(target, Step):
            roots.setdefault(options.against, []).append(target)
        elif step := step_of(context, target.path, request.overrides, target.manifest.derivation):
            roots.setdefault(options.against or target.root, []).append(step)
        else:
            undecided.append(_without_recipe(target))
    wanted = []
    for place, steps in roots.items():
        whole = closure(steps) if options.build_requires else closure(steps, "run")
        everything = options.closure or options.build_requires
        wanted += [(s, place) for s in closure(steps) if s in (whole if everything else steps)]
    return list({(step.path, place): (step, place) for step, place in wanted}.values()), undecided


def _without_recipe(path: StorePath) -> Result:
    method = path.manifest.provenance.method
    reason = (
        "it was added as it is, and has no recipe to build it from"
        if method == "added"
        else "the recipes no longer give this id; name those that did with --recipes and --set "
        f"(`store explain {path.name} --against PATH` says what has changed)"
    )
    return Result(path.name, path.path, method, "inconclusive", reason)


def _audit_step(
    context: Context, step: Step, find: Finder, roots: Roots, options: Options
) -> Result:
    result = partial(Result, step.name, step.path, method_of(step))
    try:
        audited = find(step.path)
    except DamagedError as error:
        damage = [
            difference(d.file, [Finding(("damage",), tuple(filter(None, (d.problem, d.detail))))])
            for d in error.damage
        ]
        reason = f"{error.damage[0].path} is not what its own manifest says"
        return result("mismatch", reason, differences=damage)
    except StoreError as error:
        return result("inconclusive", _told(error))
    try:
        rebuilt = subject_of(roots.rebuild(step))
    except (CancelledError, InputError):
        raise
    except Error as error:
        # Its hint may name commands, which would look in the wrong root.
        reason = f"the rebuild failed: {error.message}"
        hint = error.hint.partition("\nnext: ")[0]
        return result("inconclusive", f"{reason}\n{hint}", _copy(audited), kept=roots.keep(step))
    done = result("match", "", _copy(audited), _copy(rebuilt))
    if _identity(audited.manifest) != _identity(rebuilt.manifest):
        done = _examined(context, done, audited, rebuilt, roots.keep(step), options.deep)
    if options.sign and done.verdict != "inconclusive":
        done = _signed(context, done, audited.manifest, options)
    return done


def _identity(manifest: Manifest) -> tuple[str, str, list[str]]:
    return manifest.content, manifest.listing, sorted(used.path for used in manifest.references)


def _examined(
    context: Context, result: Result, audited: Subject, rebuilt: Subject, folder: str, deep: bool
) -> Result:
    reasons = []
    try:
        found = differences(context, audited, rebuilt, folder)
    except CancelledError:
        raise
    except StoreError as error:
        found, reasons = [], [f"the files that differ could not be read: {_told(error)}"]
    if not found and not reasons:
        found = [difference(MANIFEST_FILE, [Finding(("damage",), ("its digests or references",))])]
    theirs = {used.path: used.content for used in audited.manifest.built_against}
    ours = rebuilt.manifest.built_against
    if other := [used.name for used in ours if theirs.get(used.path, used.content) != used.content]:
        reasons.append(
            f"it was built against other content of {', '.join(other)} than there is here; "
            "audit those, or pull them into a fresh store and audit again"
        )
    if audited.manifest.provenance.touched:
        reasons.append("the audited build was touched by hand")
    return msgspec.structs.replace(
        result,
        verdict="inconclusive" if other else "mismatch",
        reason="; ".join(reasons),
        differences=found,
        kept=folder,
        diffoscope=diffoscope(context, folder) if deep else "",
    )


def _require_signing(context: Context, options: Options) -> None:
    """Before hours are spent on building."""
    from store.cache.keys import load_signing_key
    from store.cache.records import create_cache
    from store.cache.transport import open_writable

    load_signing_key(options.key or context.settings.signing_key)
    create_cache(open_writable(options.to or context.settings.push_to, context.settings))


def _signed(context: Context, result: Result, manifest: Manifest, options: Options) -> Result:
    from store.cache.verdicts import Outcome, push_verdict

    outcome: Outcome = "imported" if result.method == "imported" else "reproduced"
    outcome = outcome if result.verdict == "match" else "differs"
    push_verdict(context, manifest, outcome, options.to, options.key)
    return msgspec.structs.replace(result, signed=True)


def _copy(subject: Subject) -> Copy:
    made = subject.manifest.provenance
    return Copy(subject.location, subject.manifest.content, made.jobs, made.seconds, made.weakened)


def _told(error: Error) -> str:
    return "; ".join(filter(None, (error.message, error.hint)))
