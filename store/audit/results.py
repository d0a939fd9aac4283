"""The results of an audit, whose JSON form docs/audits.md describes."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

import msgspec

from derivations.recipes.platforms import RULES
from store.audit.causes.kinds_of_cause import Cause, Finding
from store.objects.manifest import Manifest, Method
from store.verify.compare_files import Damage

FORMAT = 1
Verdict = Literal["match", "mismatch", "inconclusive"]
WORST_FIRST = ("mismatch", "inconclusive", "match")
EXIT_CODES: dict[Verdict, int] = {"match": 0, "mismatch": 1, "inconclusive": 3}
# How a store path was made; or `generated`, for a view and the other files that `store` adds.
Origin = Method | Literal["generated"]
_MATCHES: dict[Origin, str] = {
    "generated": "generated as this release would",
    "built": "reproduced",
    "imported": "imported, not built from source",
    "gathered": "gathered, with nothing to build",
}


class Difference(msgspec.Struct, frozen=True):
    """A file that differs between two builds. `causes` lists those of its `findings`, each once."""

    file: str
    causes: list[Cause]
    findings: list[Finding]


class Copy(msgspec.Struct, frozen=True):
    """Where one of the two compared copies of a package lies, its digest, and how it was built."""

    location: str
    content: str
    jobs: int
    seconds: float
    weakened: tuple[str, ...]


class Result(msgspec.Struct, frozen=True):
    name: str
    path: str
    method: Origin
    verdict: Verdict
    reason: str = ""
    audited: Copy | None = None
    rebuilt: Copy | None = None
    differences: list[Difference] = []
    # A directory whose subdirectories `audited` and `rebuilt` hold the files that differ.
    kept: str = ""
    diffoscope: str = ""
    signed: bool = False
    # What the rebuild had different from the audited build.
    varied: tuple[str, ...] = ()

    @property
    def outcome(self) -> str:
        if self.verdict == "match":
            return _MATCHES[self.method]
        return "differing" if self.verdict == "mismatch" else "undecided"


class Audit(msgspec.Struct, frozen=True):
    format: int
    verdict: Verdict
    summary: str
    results: list[Result]


def summed_up(results: Sequence[Result]) -> Audit:
    """Combine the audit `results` of single packages into one report, with the worst verdict."""
    verdicts: set[Verdict] = {"match", *(result.verdict for result in results)}
    verdict = min(verdicts, key=WORST_FIRST.index)
    counts = Counter(result.outcome for result in results)
    summary = "; ".join(f"{count} {outcome}" for outcome, count in counts.items())
    return Audit(FORMAT, verdict, summary, list(results))


def difference(file: str, findings: Sequence[Finding]) -> Difference:
    causes = dict.fromkeys(cause for found in findings for cause in found.causes)
    return Difference(file, list(causes), list(findings))


def damage_found(damage: Sequence[Damage]) -> list[Difference]:
    return [
        difference(d.file, [Finding(("damage",), tuple(filter(None, (d.problem, d.detail))))])
        for d in damage
    ]


def identity(manifest: Manifest) -> object:
    """Return the parts of a manifest, besides its id, that must be equal in a faithful rebuild."""
    references = sorted((used.name, used.path) for used in manifest.references)
    return manifest.content, manifest.listing, references, manifest.unlinked, manifest.environment


def why_not_built(manifest: Manifest) -> str:
    if manifest.provenance.method == "added":
        return "it was added as it is, and has no recipe to build it from"
    if (rules := manifest.derivation.platform.rules) != RULES:
        return (
            f"its files match its manifest, but other rules built it: rules {rules}, and this "
            f"release has {RULES}; to build it again, audit with the release that built it"
        )
    return (
        "the recipes no longer give this id; name those that did with --recipes and --set "
        f"(`store explain {manifest.derivation.name} --against PATH` says what has changed)"
    )
