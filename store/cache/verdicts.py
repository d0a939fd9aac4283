"""Signed verdicts: an auditor's word on what a rebuild of a path gave."""

import time
from typing import Literal

from store.cache.keys import Trusted, load_signing_key
from store.cache.opening import open_writable
from store.cache.records import Digest, create_cache, read_signed, write_signed
from store.cache.transport import Transport
from store.context import Context
from store.objects.manifest import Manifest, Record

# "imported" says that packages were unpacked to the same bytes again, with nothing compiled.
Outcome = Literal["reproduced", "imported", "differs"]


class Verdict(Record, frozen=True):
    """`content` and `listing` are the digests of what was audited, not of the rebuild."""

    path: str
    content: Digest
    listing: Digest
    outcome: Outcome
    time: int

    def is_about(self, manifest: Manifest) -> bool:
        own = (self.path, self.content, self.listing)
        return own == (manifest.path, manifest.content, manifest.listing)


def push_verdict(
    context: Context, audited: Manifest, outcome: Outcome, to: str = "", key: str = ""
) -> Verdict:
    """Sign and send a verdict, which replaces that key's last one on the path.

    `to` and the key file `key` default to the settings.
    """
    signing = load_signing_key(key or context.settings.signing_key)
    cache = open_writable(to or context.settings.push_to, context.settings)
    create_cache(cache)
    verdict = Verdict(audited.path, audited.content, audited.listing, outcome, int(time.time()))
    write_signed(cache, "verdicts", audited.path, verdict, signing)
    return verdict


def read_verdict(cache: Transport, path: str, signer: str, keys: Trusted) -> Verdict | None:
    return read_signed(cache, "verdicts", path, signer, keys, Verdict)
