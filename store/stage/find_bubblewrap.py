"""Find bubblewrap: the system's, else the catalogue's, which takes no sandbox to import."""

import os
import shutil

from derivations.catalogue import Catalogue
from derivations.derivation import Step
from derivations.plan.steps import plan
from store.errors import StoreError
from store.objects.local import Store


def bubblewrap_step() -> Step:
    return plan(Catalogue(), ["bubblewrap"])[0]


def own_bubblewrap() -> Step | None:
    """The step that imports bubblewrap, or None if the system has one."""
    if shutil.which("bwrap"):
        return None
    step, host = bubblewrap_step(), os.uname().machine
    if step.derivation.platform.processor != host:
        problem = f"bwrap is not installed, and the catalogue has none for {host}"
        raise StoreError("sandbox", problem, "install your system's package bubblewrap")
    return step


def bubblewrap_command(store: Store) -> list[str]:
    """Return the command that starts bubblewrap. Call `provide_bubblewrap` first."""
    step = own_bubblewrap()
    return [f"{store.location_of(step.path)}/bin/bwrap" if step else str(shutil.which("bwrap"))]
