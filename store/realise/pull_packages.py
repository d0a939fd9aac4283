"""Take packages from signed caches, by name."""

from collections.abc import Sequence
from functools import partial

import msgspec

from derivations.derivation import Step
from derivations.errors import InputError, suggest
from store.cache.errors import CacheError
from store.cache.transfer.name_lookup import named_paths, path_by_any_rules
from store.cache.transfer.path_lookup import Caches
from store.cache.transfer.pull import pull_paths
from store.cache.transfer.summary import Transfer
from store.context import Context
from store.objects.find_path_by_name import record_pulled
from store.objects.store_path_syntax import store_path_in
from store.realise.resolve_names import Request, resolve, stored_among


def pull(
    context: Context, request: Request, urls: Sequence[str] = (), trust: Sequence[str] = ()
) -> Transfer:
    """Copy the named packages from signed binary caches into the store. Raises CacheError.

    `urls` and the public key files `trust` default to the settings. A name may also be a store
    path, or one that only the cache knows, which from then on means what was pulled.
    """
    caches = Caches(context, urls, trust)
    found: dict[str, Sequence[str]] = {}
    unknown: list[str] = []
    for name in request.names:
        if path := store_path_in(name):
            found[name] = [path]
        elif "/" not in name and not context.catalogue.has(name.partition("@")[0]):
            unknown.append(name)
    look_up = partial(_without_recipe, context, caches, request.platform)
    found.update(zip(unknown, caches.map(look_up, unknown), strict=True))
    rest = [name for name in request.names if name not in found]
    targets = resolve(context, msgspec.structs.replace(request, names=rest))
    caches.ask_ahead([target.path for target in targets if not context.store.peek(target.path)])
    for name, target in zip(rest, targets, strict=True):
        found[name] = [target.path]
        if isinstance(target, Step) and not (request.overrides or context.store.peek(target.path)):
            found[name] = [path_by_any_rules(caches, target)]
    done = pull_paths(context, [path for name in request.names for path in found[name]], caches)
    if context.store.writable:
        record_pulled(
            context.store, {name: stored_among(context, own) for name, own in found.items()}
        )
    return done


def _without_recipe(context: Context, caches: Caches, platform: str, name: str) -> Sequence[str]:
    try:
        return named_paths(caches, name, platform)
    except CacheError as error:
        if error.reason != "not-cached":
            raise
        close = suggest(name, context.catalogue.names(), "")
        hint = f"{close} If not, {error.hint}" if close else error.hint
        raise InputError(
            "unknown-name", f"{error.message}, and no recipe has that name", hint
        ) from None
