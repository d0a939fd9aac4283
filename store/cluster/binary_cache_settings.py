"""Check the settings of the signed cache through which a cluster's machines share builds."""

from msgspec.structs import replace

from derivations.errors import InputError
from store.cache.format.signing_keys import key_id, load_signing_key, load_trusted
from store.cache.transports.open_by_address import open_writable
from store.settings import Settings, settings_path


def with_cache(settings: Settings) -> Settings:
    """Return `settings` that also pull from the `push-to` cache.

    Raises InputError if it is unset.
    """
    given = {
        "push-to": settings.push_to,
        "signing-key": settings.signing_key,
        "trusted-keys": settings.trusted_keys,
    }
    if absent := [name for name, value in given.items() if not value]:
        raise InputError(
            "no-cache",
            f"a cluster's results travel through a signed cache, "
            f"and {settings_path()} does not set {', '.join(absent)}",
            "set them there, alike on all machines; `store keygen FILE` makes a key",
        )
    open_writable(settings.push_to, settings)
    return replace(
        settings, pull_from=tuple(dict.fromkeys([settings.push_to, *settings.pull_from]))
    )


def key_ids(settings: Settings) -> tuple[str, list[str]]:
    """Return the id of the key that this machine signs with, and the ids of those it trusts."""
    own = key_id(load_signing_key(settings.signing_key).public_key())
    return own, sorted(load_trusted(settings.trusted_keys))
