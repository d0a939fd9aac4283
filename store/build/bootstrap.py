"""Find bubblewrap: the system's, else the catalogue's, which takes no sandbox to import."""

import shutil

from derivations.catalogue import Catalogue
from derivations.plan import plan
from store.context import Context


def bubblewrap_command(context: Context) -> list[str]:
    if system := shutil.which("bwrap"):
        return [system]
    from store.build.make import make_path

    (step,) = plan(Catalogue(), ["bubblewrap"])
    return [f"{make_path(context, step, {}, jobs=1).location}/bin/bwrap"]
