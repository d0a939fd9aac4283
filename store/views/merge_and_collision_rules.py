"""Which package gives each entry of a merged prefix: the one rule for collisions."""

import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

from derivations.file_tree import DIRECTORY_ENTRY, Entry, Tree
from derivations.graph_walk import chain_to, first_users
from store.base.disk import read_bytes
from store.base.harmless_file_collisions import may_clash
from store.errors import StoreError
from store.objects.dependency_seen_by_build import once_for_each_package
from store.objects.launch.shebang_line import has_trampoline
from store.objects.manifest import GENERATED
from store.objects.store_path import StorePath

_DEPS = f"{GENERATED}/deps/"
# Starts Python over a store path's own closure. In a view, the names that lead to it are Python's.
OWN_PYTHON = "libexec/store/python"


class Package(Protocol):
    """A store path, or a package that is staged for a build."""

    @property
    def name(self) -> str: ...
    @property
    def location(self) -> str: ...
    @property
    def tree(self) -> Tree: ...
    @property
    def requires(self) -> Sequence[str]: ...


P = TypeVar("P", bound=Package)


class Member(NamedTuple, Generic[P]):
    """A file, link or directory of a merged prefix, with its package and its name there."""

    entry: Entry
    owner: P
    source: str


ViewOf = dict[str, Member[P]]
View = ViewOf[StorePath]
# Given a name and the two files that collide there, it returns the one that stays, or None.
Settle = Callable[[str, Member[P], Member[P]], Member[P] | None]


def merge(
    layers: Iterable[Sequence[P]], listings: Mapping[P, Tree] = {}, settle: Settle[P] | None = None
) -> ViewOf[P]:
    """Merge the packages in `layers` into the listing of one prefix. An earlier layer wins.

    Within a layer, two packages may hold the same name only with the same content. Files at the
    very top are on no search path, and stray files are of no use, so where those differ they are
    left out instead. `listings` take the place of their packages' own. `settle` is asked
    about two files only if they would otherwise be an error.
    """
    view: ViewOf[P] = {}
    seen: set[P] = set()
    for layer in layers:
        packages = {path.name: path for path in layer}
        own = _merge_layer([p for p in layer if p not in seen], packages, listings, settle)
        seen.update(layer)
        if not view:
            view = own
            continue
        for name, member in own.items():
            parent = name.rpartition("/")[0]
            if not parent or (parent in view and view[parent].entry.kind == "dir"):
                view.setdefault(name, member)
    return view


def members(path: P, closure: Mapping[str, P], listing: Tree | None = None) -> ViewOf[P]:
    """The entries of one package, with a real directory for each top-level link to a directory."""
    listing = listing or path.tree
    view = {name: Member(entry, path, name) for name, entry in listing.items()}
    for name, entry in listing.items():
        if entry.kind == "link" and "/" not in name:
            owner, directory = _follow(path, name, closure)
            if owner.tree.get(directory) == DIRECTORY_ENTRY:
                view[name] = Member(DIRECTORY_ENTRY, owner, directory)
                view |= _moved(owner, directory, name, "" if owner is path else owner.name)
    return view


def has_top_link(package: Package) -> bool:
    """Whether `package` has a link at its top, which alone can bring in a dependency's files."""
    return any(entry.kind == "link" for name, entry in package.tree.items() if "/" not in name)


def leads_to_dependency(entry: Entry) -> bool:
    return entry.kind == "link" and _DEPS in entry.value


def link_target(name: str, text: str) -> tuple[str, str]:
    """Return where a package's link `name` to `text` leads: a dependency (or ''), and a path."""
    target = posixpath.normpath(posixpath.join(posixpath.dirname(name), text))
    if target.startswith(_DEPS):
        package, _, rest = target.removeprefix(_DEPS).partition("/")
        return package, rest or "."
    return "", target


def link_text(name: str, target: str, package: str = "") -> str:
    """Return the text for a link `name` to `target` in the dependency `package`, or '' for own."""
    return route(posixpath.dirname(name), target, package)


def route(directory: str, target: str, package: str = "") -> str:
    """The relative path from `directory` to `target`, in the same package or in a dependency."""
    return posixpath.relpath(f"/{package and _DEPS + package}/{target}", f"/{directory}")


def _merge_layer(
    paths: Sequence[P],
    closure: Mapping[str, P],
    listings: Mapping[P, Tree],
    settle: Settle[P] | None,
) -> ViewOf[P]:
    view: ViewOf[P] = {}
    private: set[str] = set()
    for path in paths:
        own = None if path in listings else _given_anywhere(path)
        for name, member in (own or _given(path, closure, listings.get(path))).items():
            other = view.setdefault(name, member)
            if other is member or _same(other.entry, member.entry):
                continue
            are_files = "dir" not in (other.entry.kind, member.entry.kind)
            if script := _one_script(other, member):
                view[name] = script
            elif are_files and ("/" not in name or may_clash(name)):
                private.add(name)
            elif are_files and settle and (chosen := settle(name, other, member)):
                view[name] = chosen
            else:
                raise _collision(name, other.owner, path, list(closure.values()))
    for name in private:
        del view[name]
    return view


def _given(path: P, closure: Mapping[str, P], listing: Tree | None = None) -> ViewOf[P]:
    """Return what `path` gives to a merged prefix, where its dependencies lie beside it."""
    view = members(path, closure, listing)
    for name, member in [pair for pair in view.items() if pair[1].entry.kind == "link"]:
        if member.entry.value == f"../{OWN_PYTHON}":
            del view[name]
        elif leads_to_dependency(member.entry):
            if (target := link_target(name, member.entry.value)[1]) == name:
                del view[name]
            else:
                view[name] = member._replace(entry=Entry("link", link_text(name, target)))
    return view


@once_for_each_package
def _given_anywhere(path: P) -> ViewOf[P] | None:
    """Return what `path` gives to every merged prefix, or None if that depends on the others."""
    return None if has_top_link(path) else _given(path, {})


def _collision(name: str, first: P, second: P, closure: Sequence[P]) -> StoreError:
    needs = {path.name: path.requires for path in closure}
    needed = {other for others in needs.values() for other in others}
    users = first_users((top for top in needs if top not in needed), lambda n: needs.get(n, ()))
    ways = (" -> ".join(chain_to(p.name, users)) for p in (first, second) if p.name in users)
    return StoreError(
        "collision",
        f"{first.name} and {second.name} both hold {name}, with different content"
        + "".join(f"\n  {way}" for way in ways if " -> " in way),
        "if both import the same package, add one to the other's requires and lock again; "
        "if one is to replace the other's imported package, say so under provides; "
        "else rename the file, list it under [seal] remove, or use the two apart",
    )


def _same(a: Entry, b: Entry) -> bool:
    return a.kind == b.kind and a.value == b.value


def _one_script(a: Member[P], b: Member[P]) -> Member[P] | None:
    """If the two are one script, and sealing found its interpreter for only one, return that one.

    This happens when two imports hold one package, and only one of them also has the interpreter.
    """
    if a.entry.kind == b.entry.kind == "exec":
        sealed = [m for m in (a, b) if has_trampoline(f"{m.owner.location}/{m.source}")]
        if len(sealed) == 1 and (body := _script_body(a)) and body == _script_body(b):
            return sealed[0]
    return None


def _script_body(member: Member[P]) -> list[bytes]:
    """Return what follows a script's first line, as the parts around its own package's prefix."""
    entry, owner, source = member
    data = read_bytes(f"{owner.location}/{source}")
    kinds = {(site.package, site.length) for site in entry.sites}
    if not data.startswith(b"#!") or len(kinds) > 1 or any(n != owner.name for n, _ in kinds):
        return []
    # The file may be relocated already. Then each of its sites has grown by the same amount.
    growth = (len(data) - entry.size) // max(len(entry.sites), 1)
    parts, start = [], data.find(b"\n")
    for count, site in enumerate(entry.sites):
        parts.append(data[start : site.offset + count * growth])
        start = site.offset + site.length + (count + 1) * growth
    return [*parts, data[start:]]


def _follow(path: P, name: str, closure: Mapping[str, P]) -> tuple[P, str]:
    for _ in range(40):
        entry = path.tree.get(name)
        if entry is None or entry.kind != "link":
            break
        package, name = link_target(name, entry.value)
        path = closure.get(package, path)
    return path, name


def _moved(owner: P, directory: str, top: str, package: str) -> ViewOf[P]:
    view: ViewOf[P] = {}
    for source, entry in owner.tree.items():
        if source.startswith(f"{directory}/"):
            name = top + source.removeprefix(directory)
            if entry.kind == "link" and not entry.value.startswith("/"):
                beyond, target = link_target(source, entry.value)
                if beyond or not target.startswith(f"{directory}/"):
                    entry = Entry("link", link_text(name, target, beyond or package))
            view[name] = Member(entry, owner, source)
    return view
