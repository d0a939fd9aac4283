"""Turn a recipe's sources, patches and check files into hashed inputs."""

import os
from collections.abc import Iterator, Sequence

import msgspec

from derivations.derivation import Input, Origin
from derivations.errors import InputError
from derivations.file_tree import content_digest, is_inside
from derivations.recipes.read_toml_files import error_at, locate
from derivations.recipes.recipe import SOURCE_REGISTRIES, Source
from derivations.recipes.registries import rules_of
from derivations.recipes.source_key_checks import misplaced_keys
from derivations.sources.git_ignore import FileFilter, compile_pattern
from derivations.sources.hash_local_files import read_directory, read_file
from derivations.url_parsing import Address, parse_address

ARCHIVE_SUFFIXES = (
    *(".tar", ".zip", ".tgz", ".tbz", ".tbz2", ".txz", ".tzst"),
    *(".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst", ".tar.lzma"),
)
_VERSIONED = ("url", *SOURCE_REGISTRIES, "into")
_PLACES = ("path", "url", *SOURCE_REGISTRIES, "git")


def origin(source: Source, version: str, recipe_paths: Sequence[str], checkout: str) -> Origin:
    """Return a recipe's `source` as a build input: hash local files, or describe the download.

    `checkout` is the recipe's development checkout, if it has one. Raises InputError.
    """
    directories = [checkout, *map(os.path.dirname, recipe_paths)]
    source = msgspec.structs.replace(
        source,
        path=_with_version(source.path, version, directories),
        **{key: getattr(source, key).replace("{version}", version) for key in _VERSIONED},
        mirrors=tuple(url.replace("{version}", version) for url in source.mirrors),
        sha256=source.sha256.lower(),
        commit=source.commit.lower(),
    )
    found = _origin(source, recipe_paths)
    for key, problem, hint in _keys_without_effect(source, found.input.kind):
        raise error_at(recipe_paths, key, problem, hint, "bad-source")
    return found


def archive_stem(name: str) -> str:
    """Return a file's name without its archive suffix, or '' if it has none."""
    suffix = next((s for s in ARCHIVE_SUFFIXES if name.lower().endswith(s)), "")
    return name[: -len(suffix)] if suffix else ""


def _with_version(path: str, version: str, directories: Sequence[str]) -> str:
    """Return `path` with `{version}` filled in, unless a real directory or file has that name."""
    if "{version}" not in path:
        return path
    above = [directory for directory in directories if f"{path}/".startswith(f"{directory}/")]
    top = max(above, key=len, default="")
    filled = top + path.removeprefix(top).replace("{version}", version)
    return path if os.path.exists(path) and not os.path.exists(filled) else filled


def _keys_without_effect(source: Source, kind: str) -> Iterator[tuple[str, str, str]]:
    """Yield the key, a problem and a hint for each key of `source` that its `kind` ignores."""
    if not source.unpack and kind in ("folder", "git"):
        yield "unpack", "unpack has no effect on a directory or a commit", "remove it"
    if source.resolve_links and kind != "folder":
        yield "resolve-links", "resolve-links has no effect on a file or an archive", "remove it"
    if source.exclude and kind == "file":
        yield "exclude", "exclude has no effect on a file that is not unpacked", "remove it"
    for line in source.exclude:
        parts = line.removeprefix("!").removeprefix("/").removesuffix("/").split("/")
        if {"", ".", ".."} & set(parts) or not compile_pattern(os.fsencode(line)):
            hint = 'write it as in .gitignore, from the top of the source: "/docs" or "*.o"'
            yield "exclude", f"{line!r} in exclude can match nothing", hint


def _origin(source: Source, recipe_paths: Sequence[str]) -> Origin:
    def bad(problem: str, hint: str, key: str = "source") -> InputError:
        return error_at(recipe_paths, key, problem, hint, "bad-source")

    given = [key for key in _PLACES if getattr(source, key)]
    if not given:
        raise bad(f"a source needs one of {', '.join(_PLACES[:-1])} and git", "add one")
    for key, problem, hint in misplaced_keys(source, _PLACES):
        raise bad(f"a source {problem}", hint, key)
    into = os.path.normpath(source.into) if source.into.strip("./") else ""
    if source.path:
        return _local(source, into, recipe_paths)
    source, addresses = _parsed(source, recipe_paths)
    if source.git:
        if not source.commit:
            raise bad("a git source needs a commit", "give the full hash: tags can move", "git")
        found = Input("git", source.commit, into=into, exclude=source.exclude)
        return Origin(found, source, None, addresses)
    if not source.sha256:
        hint = f'run sha256sum on the file, or write sha256 = "{"0" * 64}" and run `store fetch`'
        raise bad("a download needs a sha256", f"{hint}, whose error gives the real one", given[0])
    if source.registry and (
        fault := rules_of(source.registry).source_problem(source.registry_file)
    ):
        raise bad(*fault, source.registry)
    from urllib.parse import unquote

    name = unquote(getattr(source, given[0]).split("#")[0].split("?")[0].rpartition("/")[2])
    if "/" in name or not is_inside(name):
        raise bad("the address does not end in a file name", "name the file itself", given[0])
    return Origin(
        _file_input(source, f"sha256:{source.sha256}", name, into), source, None, addresses
    )


def _parsed(source: Source, recipe_paths: Sequence[str]) -> tuple[Source, tuple[Address, ...]]:
    """Return `source` with no secret in its addresses, and the complete addresses beside it."""
    key, is_git = "git" if source.git else "url", bool(source.git)
    if not (text := source.git or source.url):
        return source, ()
    found = []
    for name, given in [(key, text), *(("mirrors", mirror) for mirror in source.mirrors)]:
        try:
            found.append(parse_address(given, name, paths=is_git, scp=is_git))
        except InputError as error:
            where = locate(recipe_paths, name)
            raise InputError(error.reason, f"{where}: {error.message}", error.hint) from None
    first, *mirrors = map(str, found)
    return msgspec.structs.replace(source, **{key: first}, mirrors=tuple(mirrors)), tuple(found)


def local_file(path: str, recipe_paths: Sequence[str]) -> Origin:
    """Hash the patch or check file at `path`. Raises InputError if it is missing."""
    _must_exist(path, recipe_paths)
    host = read_file(path)
    ((name, entry),) = host.tree.items()
    return Origin(Input("file", entry.value, name), Source(path=path), host)


def _local(source: Source, into: str, recipe_paths: Sequence[str]) -> Origin:
    _must_exist(source.path, recipe_paths)
    if os.path.isdir(source.path):
        file_filter = FileFilter.of(source.path, source.exclude)
        host = read_directory(
            source.path, resolve_links=source.resolve_links, file_filter=file_filter
        )
        found = Input("folder", content_digest(host.tree), into=into)
    else:
        host = read_file(source.path)
        ((name, entry),) = host.tree.items()
        found = _file_input(source, entry.value, name, into)
        if found.kind == "file":
            found = Input("file", content_digest(host.tree), name, into)
    if source.content and source.content.lower() != found.digest:
        raise error_at(
            recipe_paths,
            "content",
            f"{source.path} has the content digest {found.digest}, not {source.content}",
            "find out why it changed, then update content",
            "content-changed",
        )
    return Origin(found, source, host)


def _file_input(source: Source, digest: str, name: str, into: str) -> Input:
    if source.unpack and name.lower().endswith(ARCHIVE_SUFFIXES):
        return Input("archive", digest, into=into, exclude=source.exclude)
    return Input("file", digest, name, into)


def _must_exist(path: str, recipe_paths: Sequence[str]) -> None:
    if not os.path.exists(path):
        raise InputError(
            "missing-source",
            f"{locate(recipe_paths, '', os.path.basename(path))}: {path} does not exist",
            "paths in a recipe are relative to its directory",
        )
