"""List the releases of a published view or of a pushed name, newest first.

Each line shows a release's id, the time when it became current, its state and its packages. In an
area, it also shows the packages in which the release differs from the current one.

example: store history main --from /cvmfs/sw.example.org/week0
"""

import argparse
import time
from typing import TYPE_CHECKING

from store.base.units import first_few
from store.commands._common_flags import add_release_name, add_trust, release_name
from store.commands._output import report, table
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context
from store.objects.store_path_syntax import names_of, platform_of

if TYPE_CHECKING:
    from store.history.choose_rollback_release import PastRelease


def arguments(parser: argparse.ArgumentParser) -> None:
    add_release_name(parser)
    parser.add_argument(
        "--from",
        required=True,
        dest="place",
        metavar="DIR_OR_URL",
        help="the area or the cache to read",
    )
    add_trust(parser)


def run(context: Context, args: argparse.Namespace) -> int:
    from store.history.dispatch_to_area_or_cache import history, is_area

    if is_area(args.place):
        refuse_unused(args, ["--trust", "--platform"], "on an area")
    releases = history(context, release_name(context, args), args.place, args.trust, args.platform)
    return report(args, releases, table(list(map(_row, releases))))


def _row(release: "PastRelease") -> list[str]:
    since = time.strftime("%Y-%m-%d %H:%M", time.localtime(release.time))
    platform = platform_of(release.paths[0]) if release.paths else ""
    packages = first_few(names_of(path)[1] for path in release.paths) or "(damaged)"
    differs = first_few(names_of(path)[1] for path in release.differs)
    return [
        release.label,
        since,
        release.state,
        platform,
        packages,
        differs and f"differs in {differs}",
    ]
