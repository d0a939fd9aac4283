"""The interface that each package registry (conda-forge, Debian, PyPI) implements.

The registry NAME has a subclass of `Registry`, and `store/registries/NAME/registry.py` holds its
one instance as `REGISTRY`. That module is loaded for every download, so its methods import solvers
and other heavy libraries when they are called. What planning knows of a registry lies in
`derivations/recipes/registries/NAME.py`.
"""

import abc
import importlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

from derivations.derivation import Step
from derivations.errors import InputError, suggest
from derivations.recipes import recipe
from derivations.recipes.lockfile import Pin
from derivations.recipes.platforms import Platform
from derivations.recipes.recipe import Environment, Import
from derivations.recipes.registries import rules_of
from derivations.url_parsing import Address, redacted, split_address
from store.context import Context
from store.errors import StoreError
from store.fetch.downloads import UnavailableError, downloads_for
from store.objects.file_digest_cache import ScannedFiles
from store.registries.post_install_context import Installation, Unpacked
from store.registries.requested_indexes import Demand, Places, addresses_of, by_address
from store.registries.solver_types import Imported, Problem, Solution
from store.settings import Settings, settings_path


class SourceFile(NamedTuple):
    """A registry's file that has been downloaded to be a recipe's source."""

    # The value of the source's key.
    text: str
    sha256: str
    # These are empty if only the name of the file tells them.
    name: str = ""
    version: str = ""


class Registry(abc.ABC):
    """The base class of package registries. A subclass must implement `solve` and `unpack`."""

    # The parts that all its package URLs share.
    url_type = "generic"
    url_namespace: str | None = None
    url_qualifiers: Mapping[str, str] = {}
    # What advisories in OSV's format call this registry, if any are filed by its packages' names.
    ecosystem = ""
    # The table of the settings that gives the address of each further index by its name, if any.
    named_in = ""

    def __init__(self, name: recipe.Registry) -> None:
        self.name = name
        self.rules = rules_of(name)

    # Locate

    def default_places(self, settings: Settings) -> tuple[Places, list[Demand]]:
        """Return the addresses that the registry's own tool, such as pip, is set up to use.

        Also returns the further indexes or channels that its settings ask for. It is called if
        `[registries]` in our settings does not list the registry.
        """
        hint = f'add [registries] {self.name} = ["ADDRESS"] to {settings_path()}'
        raise InputError("no-registry", f"the settings give no address for {self.name}", hint)

    def spec_demands(self, spec: str, where: str) -> list[Demand]:
        """Return the channel or URL, if any, that the requirement `spec` in `where` asks for."""
        return [by_address(where)] if "@" in spec or "://" in spec or redacted(spec) != spec else []

    def remedy(self, demand: Demand, demands: Sequence[Demand], places: Places) -> str:
        """Return advice on how to make our settings use the index that `demand` asks for.

        Returns "" if `places`, the addresses in use, already satisfy it. `demands` are all that
        were made together with it.
        """
        return f"list that place under [registries] {self.name} in {settings_path()}"

    def file_addresses(
        self, context: Context, package: str, file: str, by_digest: bool = True, index: str = ""
    ) -> Iterator[Address]:
        """Yield the addresses that may have a package's file. See `places` for the last two."""
        for base in self.places(context.settings, by_digest, index).urls:
            yield base / quote(file, safe="/+~")

    def hint_if_gone(self) -> str:
        """Say what to do about a file that no address has any more."""
        return f"add a mirror that has it under [registries] {self.name} in the settings"

    # Solve

    @abc.abstractmethod
    def solve(self, context: Context, problem: Problem) -> Solution:
        """Choose versions of a recipe's packages and their dependencies. Raises UnsolvableError."""

    def exact_spec(self, context: Context, platform: Platform, pin: Pin, version: str) -> str:
        """Return the item of `[import] packages` that asks for just this version of `pin`."""
        return f"{pin.name}=={version}"

    def unmet_needs(
        self, context: Context, problem: Problem, imports: Imported, new: Mapping[str, Pin]
    ) -> list[str]:
        """Say which needs of the pins of `imports` fail if those of `new` take their places.

        `new` solves `problem`. A registry whose solver has seen to those needs has nothing to say.
        """
        return []

    def newest_versions(
        self, context: Context, platform: Platform, pins: Sequence[Pin]
    ) -> dict[str, str]:
        """Return by name the newest release of each of `pins` that has a newer one."""
        problem = f"the {self.name} registry cannot say which releases are newer"
        raise InputError("usage", problem, "see `store lock --update-all --dry-run`")

    def with_libraries(self, context: Context, pin: Pin, platform: Platform) -> Pin:
        """Return a project's `pin` with the shared libraries that it loads and offers."""
        return pin

    def elf_files(self, context: Context, pin: Pin, platform: Platform) -> Iterator[str]:
        """Yield a copy of each program and library of a project's `pin`, valid until the next."""
        return iter(())

    def bounds_on(self, context: Context, pin: Pin, platform: Platform, package: str) -> str:
        """Return the versions of `package` that a project's `pin` asks for, such as ">=2,<3"."""
        return ""

    def likely_python_project(self, pin: Pin) -> str:
        """Guess the Python project inside a package from its name. "" means that it has none."""
        return ""

    def listed_files(self, context: Context, pin: Pin) -> list[str]:
        """Return the paths in a package, or [] if only downloading it would tell them."""
        return []

    # Unpack and finish

    @abc.abstractmethod
    def unpack(
        self, file: str, directory: str, label: str, platform: Platform, scanned: ScannedFiles
    ) -> Unpacked:
        """Create `directory` with all that the downloaded package `file` adds to a prefix.

        It may run in another process. Errors call the file `label`. Pass `scanned` on to
        `store.fetch.archives`, so that the files need not be read again.
        """

    def finish(self, installation: Installation) -> Environment:
        """Do what the registry's installer does after unpacking. Return the variables to set."""
        return {}

    # Describe packages in a bill of materials and to a scan

    def file_qualifiers(self, steps: Sequence[Step]) -> dict[str, dict[str, str]]:
        """Return extra package URL (purl) qualifiers for each file that `steps` import."""
        return {}

    def version_order(self, version: str) -> Any:
        """Return a key that sorts the versions of `ecosystem`. Raises ValueError for a bad one."""
        raise ValueError(version)

    def licenses(self, directory: str, platform: Platform, package: str) -> list[str]:
        """Read the licences of `package` from its installed files in `directory`."""
        return []

    # Serve as a recipe's source. These are called only if `Source` has a key for the registry.

    def source_identity(
        self, file_name: str, package: str
    ) -> tuple[str, str | None, dict[str, str]]:
        """Return the name, the version and the qualifiers for the package URL of a source."""
        return package or file_name, None, {"file_name": file_name}

    def find_source(
        self, context: Context, text: str, version: str, platform: Platform
    ) -> SourceFile | None:
        """Download what `store new TEXT` means, or return None if TEXT is not of this registry."""
        return None

    def fetch_new_source(self, context: Context, text: str, version: str) -> SourceFile:
        """Download a recipe's source for a new `version`. `text` is the file's expected name."""
        addresses = self.source_addresses(context, text, by_digest=False)
        return SourceFile(text, downloads_for(context).get_new(addresses, text.rpartition("/")[2]))

    def source_addresses(
        self, context: Context, text: str, by_digest: bool = True, index: str = ""
    ) -> Iterator[Address]:
        """Yield the addresses that may have the file `text`, which a recipe names as a source."""
        package = self.rules.package_of_source(text)
        file = text.removeprefix(f"{package}/")
        return self.file_addresses(context, package, file, by_digest, index)

    # The same for every registry

    def pin_addresses(self, context: Context, pin: Pin) -> Iterator[Address]:
        """Yield the addresses that may have the file of a locked package."""
        if pin.address:
            return iter([split_address(pin.address)])
        return self.file_addresses(context, pin.name, pin.file, index=pin.index)

    def named_places(self, settings: Settings) -> Mapping[str, str]:
        """Return the address of each index or channel that the settings give a name."""
        return getattr(settings, self.named_in) if self.named_in else {}

    def places(self, settings: Settings, by_digest: bool = False, index: str = "") -> Places:
        """Return the registry's addresses: from our settings, or else from those of its own tool.

        Raises InputError if another tool's settings want packages from a place that is not used.
        That cannot matter for a file whose digest is known, so `by_digest` leaves the check out.
        With `index`, it is only the index or channel of that name.
        """
        if index:
            table = f"[{self.named_in}] in {settings_path()}"
            if index not in (named := self.named_places(settings)):
                hint = suggest(index, named, f'add {index} = "ADDRESS" under {table}')
                raise InputError("no-registry", f"{table} gives no address for {index}", hint)
            return Places(addresses_of([named[index]], table))
        if own := settings.registries.get(self.name):
            return Places(addresses_of(own, f"[registries] {self.name} in {settings_path()}"))
        places, demands = self.default_places(settings)
        if not by_digest:
            self._require_met(demands, places)
        return places

    def places_key(self, settings: Settings) -> object:
        """Return a value that changes whenever the settings make the registry read other places."""
        places = self.places(settings)
        kinds = [[address.reveal() for address in kind] for kind in (places.urls, places.links)]
        return kinds, settings.mirrors, self.named_places(settings)

    def require_sources(
        self, settings: Settings, request: Import, where: str, demands: Sequence[Demand] = ()
    ) -> None:
        """Raise InputError if the user asks for an index or channel that our settings do not use.

        Each `[import]` table, `request`, is checked before it is written into a recipe, and before
        it is solved. `demands` are the indexes that the file `where` asks for outside its package
        list.
        """
        specs = (*request.packages, *request.prefer, *request.omit)
        in_specs = (demand for spec in specs for demand in self.spec_demands(spec, where))
        unnamed = (d for d in in_specs if d.place.reveal() not in self.named_places(settings))
        self._require_met([*demands, *unnamed], self.places(settings))

    def read_index(
        self, context: Context, *names: str, mirrors: Sequence[Address] | None = None
    ) -> bytes:
        """Return the first of the files `names` that any of the registry's addresses has.

        With `mirrors`, only those addresses are asked.
        """
        mirrors = self.places(context.settings).urls if mirrors is None else mirrors
        downloads, failures = downloads_for(context), list[str]()
        for base in downloads.mirrored(url / "" for url in mirrors):
            earlier = list(failures)
            for name in names:
                try:
                    data = downloads.read(base / name)
                except UnavailableError as failure:
                    failures.append(f"\n  {failure}")
                    continue
                if earlier:
                    downloads.warn_once(f"{earlier[-1].strip()}, so {base} is used instead")
                return data
        raise StoreError(
            "download",
            f"cannot read the {self.name} index{''.join(failures)}",
            f"check the network, or name a mirror under [registries] {self.name} in the settings",
        )

    def _require_met(self, demands: Sequence[Demand], places: Places) -> None:
        for demand in demands:
            if demand.kind == "own-source":
                problem = f"{demand.said}, which a lock file cannot hold"
                raise InputError("bad-address", problem, demand.way_out)
            if remedy := self.remedy(demand, demands, places):
                problem = f"{demand.said}, but store would take the packages from elsewhere"
                raise InputError("other-registry", problem, f"{remedy}; or {demand.way_out}")


def registry_named(name: str) -> Registry:
    """Return the package registry called `name`: conda, debian or pypi."""
    registry: Registry = importlib.import_module(f"store.registries.{name}.registry").REGISTRY
    return registry
