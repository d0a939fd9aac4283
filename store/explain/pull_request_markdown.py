"""Write a review as Markdown that fits into one comment on a pull request.

All text from recipes and logs stands in code spans and blocks, where it can mention nobody, link to
nothing and hold no HTML.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from derivations.url_parsing import without_logins
from store.base.escape_text import printable, printable_lines
from store.base.units import count_text, growth_text, size_text
from store.explain.diff import PackageChange
from store.explain.pull_request_report import Review, Reviewed
from store.explain.rebuild_messages import cause_lines

# GitHub takes a comment of at most 65,536 characters. Each of four sections gets this many.
_SECTION_LENGTH = 15_000
_BLOCK_LENGTH = 5_000
_CELL_LENGTH = 160
_FILES_SHOWN = 5
_NO_BASE = (
    "**This report may lack some changes.** It lists only what the store did not have yet, "
    "because the checkout to compare with fails:"
)


def markdown(review: Review) -> str:
    """Return the review as GitHub's and GitLab's Markdown, shortened if it is long."""
    packages = sorted(review.packages, key=_importance)
    parts = ["## Build failed" if review.has_failed else "## Build passed", _summary(review)]
    if review.base_error:
        parts += [_NO_BASE, _code(review.base_error.partition("\n")[0])]
    if failed := [package for package in packages if package.outcome == "failed"]:
        errors = (f"{_code(p.name)} failed:\n\n{_block(p.error)}\n" for p in failed)
        parts += ["### Failures", _fitting(errors)]
    if packages:
        head = "| Package | Version | Outcome | Size | Why |\n|---|---|---|--:|---|\n"
        parts += ["### Packages", head + _fitting(map(_row, packages))]
    causes = {cause.name: cause for package in review.packages for cause in package.causes}
    blocks = [_block("\n".join(cause_lines(cause))) for cause in causes.values()]
    parts += _folded("What changed in the recipes", blocks)
    changes = [p.change for p in packages if p.change and p.change.files]
    parts += _folded("The files whose size changed most", list(map(_files, changes)))
    return "\n\n".join(part.rstrip() for part in parts)


def error_markdown(message: str) -> str:
    """Return the Markdown for an error that kept a review from being made."""
    return f"## Build failed\n\n{_block(message)}"


def _summary(review: Review) -> str:
    counts = Counter(package.outcome for package in sorted(review.packages, key=_importance))
    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
    if review.against:
        text = f"Compared with {_code(review.against)}: {outcomes or 'nothing has changed'}."
    else:
        text = f"Compared with earlier builds: {outcomes}." if counts else "Nothing was missing."
    if new := review.new:
        text += f" The whole is {size_text(new.size)} in {count_text(new.packages, 'package')}"
        if old := review.old:
            text += f", and was {size_text(old.size)} in {old.packages}"
            text += f" ({growth_text(old.size, new.size)})"
        text += "."
    return text


def _importance(package: Reviewed) -> tuple[bool, bool, int]:
    old, new = _sizes(package.change) if package.change else (0, 0)
    return package.outcome != "failed", package.outcome != "skipped", -abs(new - old)


def _sizes(change: PackageChange) -> tuple[int, int]:
    return change.old.size if change.old else 0, change.new.size if change.new else 0


def _row(package: Reviewed) -> str:
    versions, size = [package.version], ""
    if change := package.change:
        versions = [side.version for side in (change.old, change.new) if side]
        old, new = _sizes(change)
        growth = "same files" if change.state == "moved" else growth_text(old, new)
        size = f"{size_text(new)} ({growth})"
    why = _code(package.why) if package.why else "" if package.outcome == "removed" else "new"
    version = " → ".join(map(_code, dict.fromkeys(versions)))
    cells = (_code(package.name), version, package.outcome, size, why)
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _files(change: PackageChange) -> str:
    files = sorted(change.files, key=lambda file: -abs(file.new_size - file.old_size))
    lines = [f"{change.name}: {count_text(len(files), 'file')}"]
    for file in files[:_FILES_SHOWN]:
        growth = growth_text(file.old_size, file.new_size)
        lines.append(f"  {file.state:7} {printable(file.file)} ({growth})")
    return _block("\n".join(lines))


def _folded(title: str, blocks: Sequence[str]) -> Iterator[str]:
    if blocks:
        yield from (f"<details><summary>{title}</summary>", _fitting(blocks), "</details>")


def _fitting(items: Iterable[str]) -> str:
    """Join as many of `items` as fit into a section, and say how many are left out."""
    listed, room = list(items), _SECTION_LENGTH
    for count, item in enumerate(listed):
        if (room := room - len(item) - 1) < 0:
            rest = f"\n{len(listed) - count} more are left out; `store report --json` has them all."
            return "\n".join([*listed[:count], rest])
    return "\n".join(listed)


def _code(text: str) -> str:
    text = _shortened(printable(without_logins(text)), _CELL_LENGTH)
    ticks = _backticks(text, least=1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _block(text: str) -> str:
    text = _shortened("\n".join(printable_lines(without_logins(text))), _BLOCK_LENGTH)
    fence = _backticks(text, least=3)
    return f"{fence}text\n{text}\n{fence}"


def _backticks(text: str, least: int) -> str:
    """Return a run of backticks that is longer than any in `text`."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]} … {text[-most // 2 :]}"
