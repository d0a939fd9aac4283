"""The releases of a name, and the rule that chooses which one a rollback goes to."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from derivations.errors import InputError
from store.errors import StoreError

State = Literal["current", "earlier", "withdrawn", "pruned"]
SHORT_ID = 12


class PastRelease(msgspec.Struct, frozen=True):
    """What a name means, or once meant: the store `paths`, from the Unix `time` on.

    It is `withdrawn` if a rollback has left it. Its `state` is `pruned` if its paths have gone.
    In an area, `differs` has those of its paths, dependencies too, that the current release lacks.
    """

    id: str
    time: int
    state: State
    paths: tuple[str, ...]
    withdrawn: bool
    differs: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return self.id[:SHORT_ID]


class Rollback(msgspec.Struct, frozen=True):
    """The result of a rollback: the `release` that `name` now means, and those it has left."""

    name: str
    release: PastRelease
    withdrawn: list[PastRelease]


def choose_rollback(name: str, releases: Sequence[PastRelease], to: str) -> Rollback:
    """Return the rollback to the release whose id starts with `to`, or else to the previous one.

    `releases` are oldest first. The previous release is never a withdrawn one, so a second rollback
    goes further back, and does not bring the bad release in again.
    """
    if to:
        matches = [release for release in releases if release.id.startswith(to)]
        if len(matches) != 1:
            problem = f"{len(matches) or 'no'} releases of {name} have an id that starts with {to}"
            raise InputError("unknown-release", problem, "give an id that `store history` shows")
    else:
        matches = [release for release in releases[:-1] if not release.withdrawn]
    hint = "`store history` lists its releases; name one of them with --to"
    if not matches:
        raise StoreError("no-release", f"{name} has no earlier release to go back to", hint)
    if (target := matches[-1]).state == "pruned":
        raise StoreError("no-release", f"release {target.label} of {name} has been pruned", hint)
    later = [] if target.withdrawn else releases[releases.index(target) + 1 :]
    return Rollback(name, target, [release for release in later if not release.withdrawn])
