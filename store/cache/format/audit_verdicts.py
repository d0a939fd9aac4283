"""Push and check audit verdicts: signed statements of whether a rebuild gave the same bytes."""

import time
from collections.abc import Callable, Mapping, Sequence

from store.cache.errors import CacheError, unless_damaged
from store.cache.format.contents_list_for_http import write_object_list
from store.cache.format.read_signed_store_path import Offer
from store.cache.format.signed_records import (
    Outcome,
    SignedVerdict,
    create_cache,
    read_own,
    write_signed,
)
from store.cache.format.signing_keys import load_signing_key
from store.cache.transports.open_by_address import open_writable
from store.context import Context
from store.objects.manifest import Manifest


def push_verdict(
    context: Context,
    audited: Manifest,
    outcome: Outcome,
    to: str = "",
    key: str = "",
    varied: Sequence[str] = (),
) -> SignedVerdict:
    """Sign an audit's verdict and send it to a cache, in place of that key's last one on the path.

    The cache's address `to` and the secret key file `key` default to the settings.
    """
    signing = load_signing_key(key or context.settings.signing_key)
    cache = open_writable(to or context.settings.push_to, context.settings)
    create_cache(cache)
    about = audited.path, audited.content, audited.listing
    now = int(time.time())
    with unless_damaged():
        # A copy keeps the later of two verdicts, so a slow clock must not make this the earlier.
        if last := read_own(cache, SignedVerdict, audited.path, signing):
            now = max(now, last.time + 1)
    verdict = SignedVerdict(*about, outcome, now, tuple(varied))
    write_signed(cache, audited.path, verdict, signing)
    write_object_list(cache)
    return verdict


def recency(verdict: SignedVerdict) -> tuple[int, bool]:
    """Return a key that sorts a rebuild's signed verdicts by time. In a tie, "differs" is last."""
    return verdict.time, verdict.outcome == "differs"


def require_audits(
    context: Context,
    offer: Offer,
    verdicts: Mapping[str, SignedVerdict],
    has_signed: Callable[[Offer, str], bool],
) -> None:
    """Raise CacheError if trusted rebuilds of the cached path `offer` differed, or too few matched.

    `verdicts` are the rebuilds' results, by key id. A key that `has_signed` the path built it, so
    its verdict is no independent audit.
    """
    where, required = f"{offer.path} in {offer.cache.label}", context.settings.required_audits
    for signer in sorted(key for key, verdict in verdicts.items() if verdict.outcome == "differs"):
        problem = f"{where} is disputed: the trusted key {signer} rebuilt it and got other bytes"
        # A user with one key would have no way to pull what it knows not to reproduce.
        if not required and has_signed(offer, signer):
            context.reporter.warn(f"{where} does not reproduce, as its own signer has found")
            continue
        hint = "ask that auditor why; to pull it all the same, stop trusting that key"
        raise CacheError("disputed", problem, hint)
    if required and (agreed := sum(not has_signed(offer, key) for key in verdicts)) < required:
        own = "; its own signer does not count" if agreed < len(verdicts) else ""
        raise CacheError(
            "unaudited",
            f"{where} was reproduced by {agreed} of the {required} trusted keys that "
            f"required-audits asks for{own}",
            "have more auditors sign a verdict on it, or lower required-audits",
        )
