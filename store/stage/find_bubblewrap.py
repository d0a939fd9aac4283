"""Find the sandbox program bubblewrap: the system's, or else one that a built-in recipe unpacks."""

import os
import shutil

from derivations.catalogue import Catalogue
from derivations.derivation import Step
from derivations.plan.plan_builds import plan
from store.errors import StoreError
from store.objects.local_store import Store


def bubblewrap_step() -> Step:
    return plan(Catalogue(), ["bubblewrap"])[0]


def own_bubblewrap() -> Step | None:
    """Return the planned build that puts bubblewrap into the store, or None if it is on PATH."""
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
