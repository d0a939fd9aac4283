"""Render an audit's results as lines of text, or as a JUnit XML file."""

from collections import Counter
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from store.audit.causes.kinds_of_cause import ADVICE, ROOT_CAUSES, Cause, Finding
from store.audit.results import Audit, Result
from store.base.escape_text import printable, printable_lines
from store.objects.store_path_syntax import platform_of

_FILES, _FINDINGS = 20, 3


def text_lines(audit: Audit) -> Iterator[str]:
    for result in audit.results:
        signed = ", signed" if result.signed else ""
        yield f"{result.verdict:12} {printable(result.path)} ({result.outcome}{signed})"
        yield from (f"  {line}".rstrip() for line in _details(result, _FILES))
    yield f"{audit.verdict}: {audit.summary}"


def junit(audit: Audit) -> bytes:
    """Return the audit as JUnit XML.

    A mismatch is a failure, an inconclusive result is an error, and a match that compiled nothing
    is skipped.
    """
    suite = Element("testsuite", name="store audit", tests=str(len(audit.results)))
    counts = Counter[str]()
    for result in audit.results:
        seconds = str(result.rebuilt.seconds if result.rebuilt else 0)
        names = {"classname": platform_of(result.path), "name": result.path.partition("/")[2]}
        if result.method == "generated":
            names = {"classname": "generated", "name": printable(result.path)}
        case = SubElement(suite, "testcase", names, time=seconds)
        if result.verdict == "match" and result.method in ("built", "generated"):
            continue
        tag = {"match": "skipped", "mismatch": "failure", "inconclusive": "error"}[result.verdict]
        counts[tag] += 1
        message = named(causes_of(result)) or result.reason.partition("\n")[0] or result.outcome
        SubElement(case, tag, message=printable(message)).text = "\n".join(_details(result, None))
    for key, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(key, str(counts[tag]))
    top = Element("testsuites")
    top.append(suite)
    indent(top)
    return bytes(tostring(top, "utf-8", xml_declaration=True)) + b"\n"


def causes_of(result: Result) -> list[Cause]:
    return list(dict.fromkeys(c for found in result.differences for c in found.causes))


def named(causes: Iterable[Cause]) -> str:
    return ", ".join(ADVICE[cause][0] for cause in causes)


def advice_for(result: Result) -> list[str]:
    """Return advice on making a package reproducible, for the causes in each differing file."""
    causes = list[Cause]()
    for found in result.differences:
        roots = [cause for cause in found.causes if cause in ROOT_CAUSES]
        causes += roots or found.findings[0].causes[-1:]
    return [ADVICE[cause][1] for cause in dict.fromkeys(causes)]


def _details(result: Result, most: int | None) -> Iterator[str]:
    yield from printable_lines(result.reason)
    if result.varied:
        yield f"varied: {', '.join(result.varied)}"
    for found in result.differences[:most]:
        yield f"{printable(found.file)}: {named(found.causes)}"
        for finding in found.findings[: most and _FINDINGS]:
            yield f"  {printable(_finding(finding))}"
    if most and len(result.differences) > most:
        yield f"and {len(result.differences) - most} more files; --json and --html list all"
    yield from (f"hint: {advice}" for advice in advice_for(result))
    if result.kept:
        yield f"kept: {printable(result.kept)}"
    if result.diffoscope:
        yield f"diffoscope: {printable(result.kept)}/diffoscope.txt"


def _finding(found: Finding) -> str:
    values = f"{found.audited} -> {found.rebuilt}" if found.audited or found.rebuilt else ""
    return ": ".join(filter(None, (", ".join(found.where), values)))
