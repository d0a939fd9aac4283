"""Build or pull packages by name, and export them as a directory, an archive or an image."""

from store.context import Context
from store.export import write
from store.export.destination import IMAGE_SUFFIX, check_destination
from store.export.write import Export
from store.realise.realise import realise_to_ship
from store.realise.resolve_names import Request, project_named_by


def export(
    context: Context, request: Request, to: str, prefix: str = "", link: bool = False
) -> Export:
    """Build or pull the named packages, and write them with all they need to `to`.

    They are prepared to run at `prefix`. With `link`, files are hard links to the store's.
    """
    is_image = check_destination(context, to, prefix)[0].endswith(IMAGE_SUFFIX)
    goals = realise_to_ship(context, request)
    platform = goals[0].platform
    base = realise_to_ship(context, Request(platform.base, platform.name)) if is_image else []
    return write.export(
        context, goals, to, prefix, link, base=base, project=project_named_by(context, request)
    )
