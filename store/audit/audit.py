"""Build store paths again, and compare the results with the existing copies."""

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import msgspec

from derivations.derivation import Step, closure
from derivations.errors import Error, InputError, suggest
from store.audit.audit_binary_cache import AuditedCache
from store.audit.causes.kinds_of_cause import Finding
from store.audit.check_rebuild_inputs import RebuildInputs
from store.audit.check_views_and_links import AuditScope, audit_installed, split_view
from store.audit.differing_files import differences, diffoscope
from store.audit.digests_from_provenance import Claim, read_claims
from store.audit.results import (
    Audit,
    Copy,
    Result,
    damage_found,
    difference,
    identity,
    summed_up,
    why_not_built,
)
from store.base import disk
from store.build.options import VARIATIONS, BuildOptions
from store.context import Context
from store.errors import CancelledError, StoreError
from store.objects.manifest import MANIFEST_FILE, Manifest, method_of
from store.objects.store_path import StorePath, closure_of, path_at
from store.realise.realise import realise_targets
from store.realise.rebuild_in_empty_store import RebuildStores, step_of
from store.realise.resolve_names import Request, Resolved, require_path, resolve
from store.verify.read_store_path_files import Finder, PathFiles, files_of, finder, is_cache


class AuditOptions(msgspec.Struct, frozen=True):
    """What an audit compares its rebuilds with, and whether it signs the result.

    `against` names a directory, a binary cache or a provenance file; by default it is the store.
    `trust` (public keys), `to` (the cache for signatures) and `key` default to the settings.
    """

    against: str = ""
    trust: Sequence[str] = ()
    closure: bool = False
    build_requires: bool = False
    deep: bool = False
    sign: bool = False
    to: str = ""
    key: str = ""
    # What the rebuild keeps as it was: some of VARIATIONS, or "all".
    same: Sequence[str] = ()

    @property
    def with_dependencies(self) -> bool:
        return self.closure or self.build_requires


def audit(context: Context, request: Request, options: AuditOptions | None = None) -> Audit:
    """Rebuild the packages of `request`, and return for each whether the bytes are the same.

    Without `options.against`, a package that the store lacks is first realised as usual.
    """
    options = options or AuditOptions()
    against, view = split_view(options.against)
    options = msgspec.structs.replace(options, against=against)
    if os.path.isfile(options.against) and (options.sign or options.deep):
        cause = f"--sign and --deep need the files, and {options.against} only has their digest"
        raise InputError("usage", cause, "audit against a cache or a tree")
    if options.sign:
        _require_signing(context, options)
    stores, inputs = RebuildStores(context, _to_vary(options.same)), RebuildInputs(context)
    auditor = _Auditor(context, options, stores, inputs)
    with context.store.scratch() as scratch, contextlib.ExitStack() as cleanup:
        cache = None
        if is_cache(options.against):
            cache = AuditedCache(context, options.against, options.trust, scratch)
        wanted, results, targets = _choose(context, request, options, cache)
        steps = list({step.path: step for step, _ in wanted}.values())
        for step in steps:
            # What a signed cache gives in place of such a commit serves this audit alone.
            for archive in inputs.fetch_commits(step):
                cleanup.callback(disk.remove_tree, archive)
        if cache:
            cache.pull_sources(steps)
        own = [step for step, place in wanted if not place]
        realise_targets(context, own, BuildOptions(request.overrides))
        places = {place for _, place in wanted}
        checks = {place: auditor.check_for(place, cache) for place in places}
        with stores.open(steps), context.reporter.bar("audit", len(wanted)) as bar:
            for step, place in wanted:
                results.append(checks[place](step))
                context.reporter.event(step.name, f"audit: {results[-1].verdict}")
                bar.advance()
    reported = {result.path for result in results if result.verdict == "mismatch"}
    results += [result for path, result in inputs.damaged.items() if path not in reported]
    if not cache and not os.path.isfile(against):
        scope = AuditScope({t.path for t in targets}, options.with_dependencies, against, view)
        trees = (against or (t.root if isinstance(t, StorePath) else "") for t in targets)
        found = [audit_installed(context, tree, results, scope) for tree in dict.fromkeys(trees)]
        results += [result for group in found for result in group]
    return summed_up(results)


def _to_vary(same: Sequence[str]) -> list[str]:
    names = {name for text in same for name in text.split(",")}
    for name in sorted(names - {*VARIATIONS, "all"}):
        hint = suggest(name, VARIATIONS, f"give all, or some of {', '.join(VARIATIONS)}")
        raise InputError("usage", f"an audit varies nothing named {name!r}", hint)
    return [name for name in VARIATIONS if not names & {name, "all"}]


def _choose(
    context: Context, request: Request, options: AuditOptions, cache: AuditedCache | None
) -> tuple[list[tuple[Step, str]], list[Result], list[Resolved]]:
    """Sort the packages to audit into those that can be rebuilt and those that cannot.

    Returns (1) each build to repeat, with the location of the existing files to compare it with,
    dependencies first; (2) a finished result for each path that has no recipe; and (3) the packages
    that the user named, except those that were looked up by name in the binary `cache`.
    """
    cached = {n: p for n in request.names if cache and (p := cache.paths_of(n, request.platform))}
    request = msgspec.structs.replace(request, names=[n for n in request.names if n not in cached])
    # A store path is audited where it lies, and not as the store's own copy.
    placed = {name: path for name in request.names if "/" in name and (path := path_at(name))}
    rest = [name for name in request.names if name not in placed]
    targets = [*resolve(context, msgspec.structs.replace(request, names=rest)), *placed.values()]
    stores: dict[str, list[Step]] = {}
    undecided: list[Result] = []
    everything = options.with_dependencies
    for name in (path for paths in cached.values() for path in paths):
        assert cache
        if isinstance(planned := cache.plan(name, request, everything), Step):
            stores.setdefault(options.against, []).append(planned)
        else:
            undecided += planned
    for target in targets:
        if isinstance(target, Step):
            stores.setdefault(options.against, []).append(target)
        elif step := step_of(context, target.path, request.overrides, target.manifest.derivation):
            stores.setdefault(options.against or target.root, []).append(step)
        else:
            undecided += _without_recipe(context, target, options.against, everything)
    wanted = {}
    for place, steps in stores.items():
        whole = closure(steps) if options.build_requires else closure(steps, "run")
        chosen = set(whole if everything else steps)
        for step in filter(chosen.__contains__, closure(steps)):
            if step.is_stored:
                path = require_path(context, step, step.name)
                undecided += _without_recipe(context, path, options.against, whole=False)
            else:
                wanted[step.path, place] = step, place
    return list(wanted.values()), undecided, targets


def _without_recipe(context: Context, path: StorePath, against: str, whole: bool) -> list[Result]:
    """Audit a store path that has no recipe to rebuild it, by checking its files' digests.

    Its copy in the directory `against` is checked too and, if `whole`, so are its dependencies.
    """
    results = []
    for member in closure_of([path]) if whole else [path]:
        result = partial(Result, member.name, member.path, member.manifest.provenance.method)
        places = [member.root, *filter(os.path.isdir, [against])]
        copies = (_found(finder(context, p), member.path, result) for p in places)
        failures = (copy for copy in copies if isinstance(copy, Result))
        results.append(
            next(failures, None) or result("inconclusive", why_not_built(member.manifest))
        )
    return results


def _found(find: Finder, path: str, result: Callable[..., Result]) -> PathFiles | Result:
    """Look up the files of the store path `path` with `find`, for comparison with a rebuild.

    If they are damaged or absent, return instead the audit's verdict, made by calling `result`.
    """
    try:
        found = find(path)
    except StoreError as error:
        return result("inconclusive", _told(error))
    if isinstance(found, PathFiles):
        return found
    reason = f"{found[0].path} is not what its own manifest says"
    return result("mismatch", reason, differences=damage_found(found))


class _Auditor(NamedTuple):
    """Rebuilds store paths, and compares each rebuild with the existing files."""

    context: Context
    options: AuditOptions
    stores: RebuildStores
    inputs: RebuildInputs

    def check_for(self, place: str, cache: AuditedCache | None) -> Callable[[Step], Result]:
        """Return a function that rebuilds a package and compares it with the existing build.

        That lies in the binary `cache` if given, else at `place`: a directory or a provenance file.
        """
        if cache:
            return partial(self._audit_files, cache.find)
        if os.path.isfile(place):
            return partial(self._audit_claim, place, read_claims(place))
        return partial(self._audit_files, finder(self.context, place))

    def _audit_claim(self, file: str, claims: Mapping[str, Claim], step: Step) -> Result:
        result = partial(Result, step.name, step.path, method_of(step))
        if not (claim := claims.get(step.path)):
            return result("inconclusive", f"{step.path} is not in {file}")
        if isinstance(rebuilt := self._rebuilt(step, claim.copy), Result):
            return rebuilt
        done = _matching(result, claim.copy, rebuilt)
        if claim.copy.content == rebuilt.manifest.content:
            return self._unless_doubted(done)
        reason = (
            f"the content is {rebuilt.manifest.content}, not {claim.copy.content}; "
            "to have the files named, audit against a cache or a tree"
        )
        done = msgspec.structs.replace(done, reason=reason, kept=self.stores.keep(step))
        return _differing(done, claim, rebuilt.manifest)

    def _audit_files(self, find: Finder, step: Step) -> Result:
        context, options = self.context, self.options
        result = partial(Result, step.name, step.path, method_of(step))
        if isinstance(audited := _found(find, step.path, result), Result):
            return audited
        if isinstance(rebuilt := self._rebuilt(step, _copy(audited)), Result):
            return rebuilt
        done = _matching(result, _copy(audited), rebuilt)
        if identity(audited.manifest) != identity(rebuilt.manifest):
            done = _examined(context, done, audited, rebuilt, self.stores.keep(step), options.deep)
        else:
            done = self._unless_doubted(done)
        if options.sign and done.verdict != "inconclusive":
            done = _signed(context, done, audited.manifest, options)
        return done

    def _rebuilt(self, step: Step, audited: Copy) -> PathFiles | Result:
        """Build `step` again and return its files, or "inconclusive" if they cannot be trusted."""
        undecided = partial(Result, step.name, step.path, method_of(step), "inconclusive")
        try:
            rebuilt = files_of(self.stores.rebuild(step, audited.jobs))
        except (CancelledError, InputError):
            raise
        except Error as error:
            reason = f"the rebuild failed: {error.message}\n{error.hint}"
            return undecided(reason, audited, kept=self.stores.keep(step))
        if damaged := self.inputs.damaged_dependencies(step):
            reason = f"its rebuild read damaged files of {', '.join(damaged)}"
            return undecided(f"{reason}; run `store verify --repair`, and audit again", audited)
        return rebuilt

    def _unless_doubted(self, match: Result) -> Result:
        if doubt := self.inputs.doubts.get(match.path):
            return msgspec.structs.replace(match, verdict="inconclusive", reason=doubt)
        return match


def _matching(result: Callable[..., Result], audited: Copy, rebuilt: PathFiles) -> Result:
    made = rebuilt.manifest.provenance
    varied = set(made.varied)
    if rebuilt.manifest.derivation.script and audited.jobs not in (0, made.jobs):
        varied.add("jobs")
    ordered = tuple(name for name in VARIATIONS if name in varied)
    return result("match", "", audited, _copy(rebuilt), varied=ordered)


def _examined(
    context: Context,
    result: Result,
    audited: PathFiles,
    rebuilt: PathFiles,
    directory: str,
    deep: bool,
) -> Result:
    reason = ""
    try:
        found = differences(context, audited, rebuilt, directory)
    except CancelledError:
        raise
    except StoreError as error:
        found, reason = [], f"the files that differ could not be read: {_told(error)}"
    if not found and not reason:
        where = ("its digests, references or variables",)
        found = [difference(MANIFEST_FILE, [Finding(("damage",), where)])]
    report = diffoscope(context, directory) if deep else ""
    result = msgspec.structs.replace(
        result, reason=reason, differences=found, kept=directory, diffoscope=report
    )
    made = audited.manifest
    theirs = {used.path: used.content for used in made.built_against}
    claim = Claim(_copy(audited), theirs, made.build_key, made.provenance.touched)
    return _differing(result, claim, rebuilt.manifest)


def _differing(result: Result, claim: Claim, rebuilt: Manifest) -> Result:
    """Give the verdict on a rebuild whose bytes differ from the original build's (`claim`).

    It is a mismatch, or inconclusive if the two were built against different dependencies.
    """
    reasons, theirs, ours = [result.reason], claim.built_against, rebuilt.built_against
    # The original of a relinked path has been built again too, so it is no excuse.
    ours = tuple(u for u in ours if not (rebuilt.derivation.relinked and u == rebuilt.original))
    other = [used.name for used in ours if theirs.get(used.path, used.content) != used.content]
    if not other and rebuilt.unlinked and claim.build_key not in ("", rebuilt.build_key):
        other = ["what its requires need"]
    if other:
        reasons.append(
            f"it was built against other content of {', '.join(other)} than there is here; "
            "audit those, or pull them into a fresh store and audit again"
        )
    if claim.touched:
        reasons.append("the audited build was touched by hand")
    return msgspec.structs.replace(
        result,
        verdict="inconclusive" if other else "mismatch",
        reason="; ".join(filter(None, reasons)),
    )


def _require_signing(context: Context, options: AuditOptions) -> None:
    """Fail early if the key that signs the audit, or the binary cache it goes to, is unusable."""
    from store.cache.format.signed_records import create_cache
    from store.cache.format.signing_keys import load_signing_key
    from store.cache.transports.open_by_address import open_writable

    load_signing_key(options.key or context.settings.signing_key)
    create_cache(open_writable(options.to or context.settings.push_to, context.settings))


def _signed(context: Context, result: Result, manifest: Manifest, options: AuditOptions) -> Result:
    from store.cache.format.audit_verdicts import push_verdict
    from store.cache.format.signed_records import Outcome

    outcome: Outcome = "imported" if result.method == "imported" else "reproduced"
    outcome = outcome if result.verdict == "match" else "differs"
    push_verdict(context, manifest, outcome, options.to, options.key, result.varied)
    return msgspec.structs.replace(result, signed=True)


def _copy(subject: PathFiles) -> Copy:
    made = subject.manifest.provenance
    return Copy(subject.location, subject.manifest.content, made.jobs, made.seconds, made.weakened)


def _told(error: Error) -> str:
    return "; ".join(filter(None, (error.message, error.hint)))
