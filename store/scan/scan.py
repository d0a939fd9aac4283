"""Scan store paths, and gather what applies to them and what could not be matched."""

import datetime
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

import msgspec

from derivations.errors import InputError
from derivations.recipes.project import ScanPolicy
from derivations.recipes.python_names_and_markers import project_name
from derivations.upstream_repositories import Upstreams, read_upstreams
from store.context import Context
from store.explain.names_in_security_advisories import Software, software_in
from store.explain.package_urls_and_licences import imported_licenses
from store.objects.manifest import About, OldCopy, about_of
from store.realise.resolve_names import Request
from store.replace.statically_linked_copies import remedy
from store.scan.advise_fix import Advice, advice, fix_for_all
from store.scan.advisory_index import AdvisoryIndex
from store.scan.bundled_libraries import bundled_libraries
from store.scan.choose_paths_to_scan import Scanned, paths_to_scan
from store.scan.license_policy import is_allowed
from store.scan.osv_files import read_advisories


class ScannedPackage(msgspec.Struct, frozen=True):
    """A package in the store path `path`. `chain` has what brings it in, from the top down."""

    package: str
    version: str
    path: str
    chain: list[str]


class Flagged(ScannedPackage, frozen=True):
    """An advisory that applies to a package, or a licence of it that the project does not allow.

    `ids` are the advisory's id and aliases, or the licence. `command` takes the `fixed` version. If
    a file must be edited first, it says so in words before the command. `replace` is a line for the
    project's `[replace]` that takes that version with no rebuild, if one can. `before_replace` is a
    command that this line needs first, if the recipe must have both versions.
    `accepted` is the project's reason for letting it pass. In a scan of an area, `only_in` has the
    earlier releases that hold the package, if no current release does.
    """

    kind: Literal["advisory", "license"]
    ids: tuple[str, ...]
    summary: str
    fixed: str = ""
    command: str = ""
    replace: str = ""
    accepted: str = ""
    only_in: tuple[str, ...] = ()
    before_replace: str = ""


class Unmatched(ScannedPackage, frozen=True):
    """A package of which the scan cannot say that it is clean, and the reason."""

    reason: str


class ScanResult(msgspec.Struct, frozen=True):
    """The result of a scan of so many `packages` against so many `advisories`."""

    packages: int
    advisories: int
    findings: list[Flagged]
    accepted: list[Flagged]
    unmatched: list[Unmatched]


def scan(
    context: Context, request: Request, advisories: Sequence[str], trust: Sequence[str] = ()
) -> ScanResult:
    """Hold packages against the advisories at these places, and the project's `[scan]` table.

    A name may also be an export, a published area or view, or a cache, which needs the public key
    files `trust` or those of the settings. No list of packages leaves this machine.
    """
    policy = context.catalogue.project.scan
    has_policy = bool(policy.allow_licenses or policy.deny_licenses)
    if not (advisories or has_policy):
        hint = "give --advisories DIR_OR_URL; docs/scanning.md says where to get them"
        raise InputError("usage", "there are no advisories to scan for", hint)
    paths = paths_to_scan(context, request, trust)
    records = [record for place in advisories for record in read_advisories(context, place)]
    index, upstreams = AdvisoryIndex(records), read_upstreams(context.catalogue.directories)
    flagged: list[Flagged] = []
    unmatched: list[Unmatched] = []
    count = 0
    listed = [_software(path, upstreams) for path in paths]
    libraries = {(s.name, s.version): s for _, own in listed for s in own if not s.inside}
    replaced = {(r.name, r.new) for path in paths for r in path.files.manifest.derivation.replaces}
    for path, (about, own) in zip(paths, listed, strict=True):
        context.stop_if_cancelled()
        manifest = path.files.manifest
        licenses = imported_licenses(manifest.derivation, about, path.on_disk) if has_policy else {}
        name = manifest.derivation.name
        copies = {_as_it_was(copy, libraries): remedy(name, copy) for copy in manifest.old_copies}
        for software in (*own, *bundled_libraries(context, path.files, upstreams), *copies):
            count += 1
            where = _where(path, software)
            matches, doubt = index.look_up(software) if advisories else ([], "")
            fixed = fix_for_all(path, software, matches)
            for match in matches:
                fix = Advice()
                if match.fixed:
                    fix = advice(context.catalogue, path, software, fixed, replaced)
                fix = fix._replace(command=copies.get(software, fix.command))
                flagged.append(
                    Flagged(*where, "advisory", *match, **fix._asdict(), only_in=path.only_in)
                )
            texts = _licenses(software, about, licenses) if has_policy else []
            for text in (text for text in texts if not is_allowed(text, policy)):
                why = "the project does not allow it"
                flagged.append(Flagged(*where, "license", (text,), why, only_in=path.only_in))
            doubts = [doubt, "its licence is not known" if has_policy and not texts else ""]
            if reason := "; ".join(filter(None, doubts)):
                unmatched.append(Unmatched(*where, reason))
    flagged = list(_with_acceptances(context, flagged, policy))
    findings, accepted = (
        [f for f in flagged if bool(f.accepted) == side] for side in (False, True)
    )
    return ScanResult(count, len(records), findings, accepted, unmatched)


def _software(path: Scanned, upstreams: Upstreams) -> tuple[About, list[Software]]:
    manifest = path.files.manifest
    about = about_of(path.step) if path.step else manifest.about
    return about, software_in(manifest.derivation, about, path.files.tree, path.step, upstreams)


def _as_it_was(copy: OldCopy, libraries: Mapping[tuple[str, str], Software]) -> Software:
    """Return a static copy of a replaced library, known by the names of its successor."""
    one = copy.replacement
    if not (new := libraries.get((one.name, one.new))):
        return Software(one.name, one.old, (), inside=copy.file, doubt="its upstream is not known")
    names = tuple(msgspec.structs.replace(name, version=one.old) for name in new.names)
    return Software(one.name, one.old, names, inside=copy.file, doubt=new.doubt)


def _where(path: Scanned, software: Software) -> tuple[str, str, str, list[str]]:
    is_own = not software.is_imported and software.name == path.chain[-1] and not software.inside
    chain = path.chain[:-1] if is_own else [*path.chain, *filter(None, [software.inside])]
    return software.name, software.version, path.files.manifest.path, chain


def _licenses(software: Software, about: About, imported: dict[str, list[str]]) -> list[str]:
    if software.is_imported:
        return imported.get(software.name, [])
    return [about.license] if about.license and not software.inside else []


def _with_acceptances(
    context: Context, flagged: Sequence[Flagged], policy: ScanPolicy
) -> Iterator[Flagged]:
    today = datetime.date.today()
    for finding in flagged:
        fitting = [
            accepted
            for accepted in policy.accept
            if accepted.id.lower() in map(str.lower, finding.ids)
            and project_name(accepted.package) in ("", project_name(finding.package))
        ]
        last = max(fitting, key=lambda accepted: accepted.until, default=None)
        if last and last.until >= today:
            finding = msgspec.structs.replace(
                finding, accepted=f"{last.reason} (until {last.until})"
            )
        elif last:
            context.reporter.warn(f"{last.id} in {finding.package} was accepted until {last.until}")
        yield finding
