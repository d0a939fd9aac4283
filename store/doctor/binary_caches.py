"""Check that the signed caches in the settings answer, and that their keys can be read."""

import os
from collections.abc import Iterator

from derivations.errors import Error
from store.base.units import count_text
from store.cache.format.signed_records import require_cache
from store.cache.format.signing_keys import key_id, load_signing_key, load_trusted
from store.cache.transports.open_by_address import open_transport, open_writable
from store.context import Context
from store.doctor.check_result import Diagnosis, failed


def pulling(context: Context) -> Iterator[Diagnosis]:
    settings = context.settings
    if not settings.pull_from:
        yield Diagnosis("caches", "ok", "pull-from names none, so all is built here")
        return
    for url in settings.pull_from:
        try:
            require_cache(cache := open_transport(url, settings, context))
            yield Diagnosis("caches", "ok", f"{cache.label} answers")
        except Error as error:
            yield failed("caches", error)
    count = len(load_trusted(settings.trusted_keys))
    if count < settings.required_audits:
        text = f"required-audits is {settings.required_audits}, with {count_text(count, 'key')}"
        yield Diagnosis("caches", "problem", text, "lower it, or add auditors to trusted-keys")


def pushing(context: Context) -> Iterator[Diagnosis]:
    """Check the binary cache and the key that `store push` would use.

    Nothing is written, so write permission stays untested.
    """
    settings = context.settings
    if not settings.push_to:
        return
    cache = open_writable(settings.push_to, settings)
    signer = key_id(load_signing_key(settings.signing_key).public_key())
    if os.path.isfile(settings.signing_key) and os.stat(settings.signing_key).st_mode & 0o007:
        text = f"anyone can read the secret key {settings.signing_key}"
        yield Diagnosis("pushing", "warning", text, "chmod it to 600, and consider a new key")
    else:
        yield Diagnosis("pushing", "ok", f"pushes go to {cache.label}, signed by {signer}")
