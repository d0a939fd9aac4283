"""Render an audit's results as one HTML page, with no scripts and no outside resources."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, tostring

from store.audit.causes.kinds_of_cause import ADVICE
from store.audit.results import WORST_FIRST, Audit, Difference, Result
from store.audit.text_reports import advice_for, causes_of, named
from store.base.escape_text import printable, printable_lines
from store.base.templates import render
from store.base.units import time_text
from store.objects.store_path_syntax import store_path_in, version_of

_OPEN_FILES = 10
_METHOD = (
    "An audit makes each package again from its recipe, in a place of its own, and compares every "
    "byte with the audited copy. It covers only what is listed below, and does not judge whether "
    "the sources are safe. "
)
_MEANINGS = {
    "match": "Here, all of them are the same.",
    "mismatch": "Here, at least one differs.",
    "inconclusive": "Here, at least one could not be decided; its section says why.",
}


def page(audit: Audit, facts: Mapping[str, str]) -> bytes:
    """Return the report as HTML, with all names escaped. `facts` say who made it, when and how."""
    main = Element("main")
    _add(_add(main, "h1", "Audit: "), "span", audit.verdict, audit.verdict)
    _add(main, "p", audit.summary, "summary")
    _add(main, "p", _METHOD + _MEANINGS[audit.verdict])
    listed = _add(main, "dl", style="facts")
    for title, text in facts.items():
        _add(listed, "dt", title)
        _add(listed, "dd", text)
    results = sorted(audit.results, key=lambda result: WORST_FIRST.index(result.verdict))
    table = _table(main, "overview", "Verdict", "Package", "Version", "Outcome", "Likely causes")
    for number, result in enumerate(results):
        row = _add(table, "tr")
        _add(_add(row, "td"), "span", result.verdict, result.verdict)
        _add(_add(row, "td"), "a", result.name).set("href", f"#path-{number}")
        version = version_of(result.path) if store_path_in(result.path) else ""
        for text in (version, result.outcome, named(causes_of(result))):
            _add(row, "td", text)
    for number, result in enumerate(results):
        _section(SubElement(main, "section", id=f"path-{number}"), result)
    body = tostring(main, "us-ascii", method="html").decode()
    return render("audit", "page.html", verdict=audit.verdict, body=body)


def _section(section: Element, result: Result) -> None:
    _add(_add(section, "h2", f"{result.name} "), "span", result.verdict, result.verdict)
    _add(_add(section, "p"), "code", result.path)
    if result.reason:
        _add(section, "pre", style="reason").text = "\n".join(printable_lines(result.reason))
    if result.audited:
        table = _table(section, "copies", "", "Content", "Jobs", "Time", "Place")
        for title, copy in (("Audited", result.audited), ("Rebuilt", result.rebuilt)):
            if copy:
                row = _add(table, "tr")
                _add(row, "th", title)
                _add(_add(row, "td"), "code", copy.content)
                _add(row, "td", str(copy.jobs))
                _add(row, "td", time_text(copy.seconds))
                gone = title == "Rebuilt" and not result.kept
                place = "(not kept)" if gone else copy.location.removesuffix(f"/{result.path}")
                _add(_add(row, "td"), "code", place)
    if result.varied:
        _add(section, "p", f"The rebuild varied: {', '.join(result.varied)}.")
    if result.audited and result.audited.weakened:
        parts = ", ".join(result.audited.weakened)
        _add(
            section, "p", f"The audited copy was built without these parts of the sandbox: {parts}."
        )
    if result.signed:
        _add(section, "p", "This verdict was signed and pushed to the cache.")
    for advice in advice_for(result):
        _add(section, "p", advice, "advice")
    for number, found in enumerate(result.differences):
        _file(_add(section, "details", style="file"), found, number < _OPEN_FILES)
    if result.diffoscope:
        details = _add(section, "details", style="deep")
        _add(details, "summary", "diffoscope")
        _add(details, "pre").text = "\n".join(printable_lines(result.diffoscope))


def _file(details: Element, found: Difference, is_open: bool) -> None:
    if is_open:
        details.set("open", "")
    summary = _add(details, "summary")
    _add(summary, "code", found.file)
    for cause in found.causes:
        _add(summary, "span", ADVICE[cause][0], "cause")
    table = _table(details, "findings", "Where", "Audited", "Rebuilt")
    for finding in found.findings:
        row = _add(table, "tr")
        _add(row, "td", ", ".join(finding.where))
        _add(_add(row, "td"), "del", finding.audited)
        _add(_add(row, "td"), "ins", finding.rebuilt)


def _table(parent: Element, style: str, *titles: str) -> Element:
    table = _add(parent, "table", style=style)
    head = _add(_add(table, "thead"), "tr")
    for title in titles:
        _add(head, "th", title)
    return _add(table, "tbody")


def _add(parent: Element, tag: str, text: str = "", style: str = "") -> Element:
    element = SubElement(parent, tag, {"class": style} if style else {})
    element.text = printable(text)
    return element
