"""Check that the keys of a source, or of a project's pin, fit the place that it comes from."""

from collections.abc import Iterator, Sequence

from derivations.recipes.recipe import SOURCE_REGISTRIES, Section

# The keys that have a meaning only for some places, and those places.
_PLACES_OF_KEY = {
    "commit": ("git",),
    "content": ("path",),
    "editable": ("path",),
    "index": ("pypi",),
    "mirrors": ("url", "git"),
    "resolve-links": ("path",),
    "rev": ("git",),
    "sha256": ("url", *SOURCE_REGISTRIES),
    "subdirectory": ("git", "url", "path"),
}


def misplaced_keys(table: Section, places: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """Yield each key of `table` that does not fit its place, with the problem and a hint.

    `places` are the keys that can say where such a table's files come from, such as `git`.
    """
    given = [key for key in places if getattr(table, key)]
    if len(given) > 1:
        yield given[1], f"has both {given[0]} and {given[1]}", "keep one"
    for key, owners in _PLACES_OF_KEY.items():
        is_set = key not in places and getattr(table, key.replace("-", "_"), None)
        if is_set and not set(given) & set(owners):
            needed = " or ".join(owner for owner in owners if owner in places)
            hint = f"remove {key}" if given else f"add {needed}, or remove {key}"
            yield key, f"has {key}, which needs {needed}", hint
