"""The manifest and the tree listing that lie in each store path's `.store` directory."""

import re
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Any, Literal

import msgspec
from blake3 import blake3

from derivations import canonical
from derivations.derivation import Derivation, ReplacedPackage, Step, derivation_id, relative_path
from derivations.file_tree import NAME_ENCODING, Entry, Kind, Site, Tree, content_digest
from derivations.recipes.platforms import Platform
from derivations.recipes.recipe import Environment, Name, Registry, Relative
from derivations.recipes.registries import rules_of
from derivations.recipes.registries.rules import SourcePackage
from derivations.url_parsing import public_page
from store.base.files_with_format_version import decode_record
from store.errors import StoreError
from store.objects.store_path_syntax import id_of

FORMAT = 2
GENERATED = ".store"
MANIFEST_FILE = f"{GENERATED}/manifest.json"
TREE_FILE = f"{GENERATED}/tree.msgpack"
LAUNCH_FILE = f"{GENERATED}/launch"
PLACE_FILE = f"{GENERATED}/place"
_REPAIR = "run `store verify --repair`"
Method = Literal["built", "imported", "gathered", "added"]


class Record(msgspec.Struct, frozen=True, rename="kebab", omit_defaults=True):
    pass


class Reference(Record, frozen=True):
    name: Name
    path: Relative
    content: str


class About(Record, frozen=True):
    description: str = ""
    homepage: str = ""
    license: str = ""
    package_licenses: dict[str, str] = {}
    # The recipe's, for those who build on the path without it.
    provides: dict[Registry, tuple[str, ...]] = {}
    upstream: str = ""
    source_packages: dict[str, SourcePackage] = {}


class Provenance(Record, frozen=True):
    """How a store path was made, and what that cost.

    If the files were taken from the path `reused`, which had the same inputs, the figures are those
    of its build.
    """

    method: Method
    finished: int = 0
    seconds: float = 0
    peak_memory: int = 0
    disk: int = 0
    jobs: int = 0
    weakened: tuple[str, ...] = ()
    reused: str = ""
    # The build went on in a kept directory, which anyone may have edited, or saw such a result.
    touched: bool = False
    cpu_seconds: float = 0
    largest_process: int = 0
    # Seconds of `stage`, `script`, `seal` and `check`. The first three add up to `seconds`.
    phases: dict[str, float] = {}
    # What an audit made the script see differently.
    varied: tuple[str, ...] = ()


class OldCopy(Record, frozen=True):
    """A `file` that was linked statically, and so keeps the old code of a replaced library."""

    file: str
    replacement: ReplacedPackage


class Manifest(Record, frozen=True, dict=True):
    format: int
    id: str
    # JSON, kept as it was first written: the id is its digest, and releases encode differently.
    stored_derivation: msgspec.Raw = msgspec.field(name="derivation")
    content: str
    # The digest of the tree listing, which holds the sites as well.
    listing: str
    size: int
    files: int
    provenance: Provenance
    # What it links to in its run-time closure, dependencies first.
    references: tuple[Reference, ...] = ()
    # How many more its closure has, and a digest of the contents that they had when it was made.
    unlinked: int = 0
    unlinked_digest: str = ""
    # What the build could see, but for the unlinked.
    built_against: tuple[Reference, ...] = ()
    build_key: str = ""
    about: About = About()
    # What the packages of an import set, as by conda's activation.
    environment: Environment = {}
    old_copies: tuple[OldCopy, ...] = ()

    @cached_property
    def derivation(self) -> Derivation:
        """The derivation that the path was built from, converted if its format is old."""
        fields = msgspec.json.decode(self.stored_derivation, type=dict[str, Any])
        if "platform" in fields:
            fields["platform"] = _platform(msgspec.json.encode(fields["platform"]))
        return msgspec.convert(fields, Derivation)

    @property
    def closure_size(self) -> int:
        """The number of store paths that this one needs at run time, directly or not.

        Sorting by it puts dependencies first.
        """
        return len(self.references) + self.unlinked

    @cached_property
    def requires(self) -> list[Reference]:
        """The package's direct run-time dependencies, in the derivation's order."""
        listed = {used.name: used for used in self.references}
        direct = (d.name for d in self.derivation.dependencies if d.kind == "run")
        return [listed[name] for name in direct if name in listed]

    @property
    def original(self) -> Reference | None:
        """The same package as it is without a project's `[replace]`, if it was made from that."""
        ids = [used.id for used in self.derivation.dependencies if used.kind == "original"]
        return next((used for used in self.built_against if id_of(used.path) in ids), None)

    @cached_property
    def run_environments(self) -> list[Environment]:
        """The tables of environment variables to set when using the package. A later one wins."""
        return [dict(sorted(self.environment.items())), *self.derivation.run_environments]

    @property
    def fixed_variables(self) -> tuple[str, ...]:
        """The environment variables that the package sets even if the user has a value for them.

        Recipes of earlier releases could not say. There, they are those whose text names `$prefix`.
        """
        derivation = self.derivation
        if derivation.platform.rules > 2:
            return derivation.run.fixed if derivation.run else ()
        return tuple(
            name
            for table in derivation.run_environments
            for name, value in table.items()
            if isinstance(value, str) and ("$prefix" in value or "${prefix}" in value)
        )

    @property
    def hashed(self) -> object:
        """The stored derivation as plain data, exactly as its id covers it."""
        return msgspec.json.decode(self.stored_derivation)

    @property
    def path(self) -> str:
        return relative_path(self.derivation, self.id)


_Row = tuple[bytes, Kind, bytes, int, tuple[Site, ...], bool]


# The platform is most of a small derivation, and a stack's manifests all have the same one.
@lru_cache(16)
def _platform(text: bytes) -> Platform:
    return msgspec.json.decode(text, type=Platform)


def method_of(step: Step) -> Method:
    return "imported" if step.pins else "built" if step.derivation.script else "gathered"


def about_of(step: Step) -> About:
    recipe = step.recipe
    licenses = {pin.name: pin.license for pin in step.pins if pin.license}
    page, upstream, sources = public_page(recipe.homepage), public_page(recipe.upstream), {}
    if request := recipe.imports:
        rules = rules_of(request.registry)
        sources = rules.source_packages(request, step.pins, step.derivation.platform)
    return About(
        recipe.description, page, recipe.license, licenses, recipe.provides, upstream, sources
    )


def describe(derivation: Derivation, tree: Tree, provenance: Provenance) -> Manifest:
    """Return the manifest of a new store path with the files `tree`, without its dependencies."""
    stored = msgspec.json.encode(canonical.plain(derivation), order="deterministic")
    return Manifest(
        format=FORMAT,
        id=derivation_id(derivation),
        stored_derivation=msgspec.Raw(stored),
        content=content_digest(tree),
        listing=listing_digest(encode_tree(tree)),
        size=sum(entry.size for entry in tree.values()),
        files=sum(entry.kind != "dir" for entry in tree.values()),
        provenance=provenance,
    )


def contents_digest(references: Iterable[Reference]) -> str:
    text = "".join(f"{used.path}\0{used.content}\0" for used in references)
    return text and blake3(text.encode()).hexdigest(length=16)


def encode_manifest(manifest: Manifest) -> bytes:
    return msgspec.json.encode(manifest, order="deterministic")


def decode_manifest(data: bytes, label: str) -> Manifest:
    manifest = decode_record(data, Manifest, label, "manifest", FORMAT, _REPAIR)
    try:
        # Decoded here, so that no later use can fail.
        _ = manifest.derivation
        id = derivation_id(manifest.hashed)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise damaged(label, f"its derivation: {error}") from None
    if id != manifest.id:
        raise damaged(label, "its derivation does not give its id")
    return manifest


def in_listing_order(tree: Tree) -> Tree:
    return {path: tree[path] for path in sorted(tree, key=lambda path: path.encode(*NAME_ENCODING))}


def encode_tree(tree: Tree) -> bytes:
    rows = [
        (
            path.encode(*NAME_ENCODING),
            e.kind,
            e.value.encode(*NAME_ENCODING),
            e.size,
            e.sites,
            e.binary,
        )
        for path, e in in_listing_order(tree).items()
    ]
    return msgspec.msgpack.encode(rows)


def listing_digest(data: bytes) -> str:
    return blake3(data).hexdigest()


def decode_tree(data: bytes, manifest: Manifest, label: str, outlined: str = "") -> Tree:
    """Decode `data`, the listing of a store path's files. `label` names it in errors.

    The directories in the directory `outlined` are given as empty, except `__pycache__`.
    Raises StoreError if it does not match `manifest`, or an entry would lie outside the path.
    """
    if listing_digest(data) != manifest.listing:
        raise damaged(label, "it does not match the manifest")
    try:
        rows = msgspec.msgpack.decode(data, type=list[_Row])
    except msgspec.DecodeError as error:
        raise damaged(label, str(error)) from None
    if outlined:
        is_deep = re.compile(rb"%s/(?!__pycache__/)[^/]+/" % re.escape(outlined.encode())).match
        rows = [row for row in rows if not is_deep(row[0])]
    tree: Tree = {}
    directories = {""}
    for raw, kind, value, size, sites, binary in rows:
        path = raw.decode(*NAME_ENCODING)
        # With its parent checked already, only its last part can lead outside.
        parent, _, base = path.rpartition("/")
        is_odd = base in ("", ".", "..") or "\0" in base or path[0] == "/"
        if is_odd or parent not in directories or path in tree or path == GENERATED:
            raise damaged(label, f"the entry {path!r} is out of place")
        if kind == "dir":
            directories.add(path)
        tree[path] = Entry(kind, value.decode(*NAME_ENCODING), size, sites, binary)
    return tree


def damaged(label: str, cause: str) -> StoreError:
    return StoreError("damaged", f"{label} is damaged: {cause}", _REPAIR)
