"""The errors of a binary cache. After one, `realise` tries the next cache, or builds instead."""

import contextlib
from collections.abc import Iterator

from derivations.errors import InputError
from derivations.url_parsing import Address
from store.errors import StoreError


class CacheError(StoreError):
    @property
    def is_about_whole_cache(self) -> bool:
        """Whether the error makes the whole cache unusable, and not just one of its objects."""
        return self.reason in ("cache-down", "newer-format", "stale-listing")


def bad_address(address: Address, cause: str = "") -> InputError:
    problem = f"{str(address)!r} is not the address of a cache"
    return InputError(
        "bad-address",
        f"{problem}: {cause}" if cause else problem,
        "write file:///absolute/directory, https://host/directory or s3://bucket/directory",
    )


def down(label: str, cause: object, hint: str = "") -> CacheError:
    return CacheError(
        "cache-down",
        f"the cache {label} cannot be used: {cause}",
        hint or "check its address, the network and your credentials",
    )


def damaged(label: str, cause: object) -> CacheError:
    return CacheError(
        "cache-damaged",
        f"{label} is damaged: {cause}",
        "run `store push --repair` on a machine that has the path",
    )


def untrusted(subject: str, signer: str) -> CacheError:
    return CacheError(
        "untrusted",
        f"{subject} has the signature of the key {signer}, which is not trusted",
        "if you trust its owner, give their .pub file to --trust or trusted-keys",
    )


def missing(label: str) -> CacheError:
    return CacheError(
        "cache-incomplete",
        f"{label} is missing from the cache",
        "run `store push` again on a machine that has the path",
    )


@contextlib.contextmanager
def unless_damaged() -> Iterator[None]:
    """Suppress a CacheError about one damaged object, but not one about the whole cache."""
    try:
        yield
    except CacheError as error:
        if error.is_about_whole_cache:
            raise
