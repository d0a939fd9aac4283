"""Keep what a repair is about to replace: someone may have put work into it."""

from collections.abc import Sequence

from store.context import Context
from store.objects.rescue import rescue_files
from store.verify.scan import Damage


def rescue(context: Context, damage: Sequence[Damage]) -> None:
    files = [(d.path, d.file) for d in damage if d.problem in ("changed", "extra", "kind", "link")]
    if folder := rescue_files(context.store.root, files):
        context.reporter.event("repair", f"files that were changed or added are kept in {folder}")
