"""Implement the `Registry` interface for conda-forge."""

import re
from collections.abc import Sequence

from derivations.derivation import Step
from derivations.recipes.lockfile import Pin
from derivations.recipes.platforms import Platform
from derivations.recipes.recipe import Environment
from store.context import Context
from store.objects.file_digest_cache import ScannedFiles
from store.registries.conda import channels
from store.registries.interface import Registry
from store.registries.post_install_context import Installation, Unpacked
from store.registries.requested_indexes import Demand, Places, addresses_of, by_address
from store.registries.solver_types import Problem, Solution
from store.settings import Settings, settings_path


class Conda(Registry):
    url_type = "conda"
    named_in = "channels"
    url_qualifiers = {"channel": channels.CHANNEL}

    def default_places(self, settings: Settings) -> tuple[Places, list[Demand]]:
        from store.registries.conda.conda_settings import conda_channel

        urls, demands = conda_channel()
        return Places(addresses_of(urls, "conda's settings")), demands

    def spec_demands(self, spec: str, where: str) -> list[Demand]:
        channel = channels.split_channel(spec)[1]
        if channel and not channels.is_channel_name(channel):
            return [by_address(where)]
        return super().spec_demands(spec, where) or channels.spec_demands([spec], where)

    def remedy(self, demand: Demand, demands: Sequence[Demand], places: Places) -> str:
        if channels.is_same_channel(demand, places.urls[0]):
            return ""
        return (
            f'give it a name under [channels] in {settings_path()}, as NAME = "ITS ADDRESS", and '
            f"list that under the import's channels; or, if it mirrors {channels.CHANNEL}, "
            f'set [registries] conda = ["ITS ADDRESS"] there'
        )

    def solve(self, context: Context, problem: Problem) -> Solution:
        from store.registries.conda.solve import solve_conda

        return solve_conda(context, problem)

    def exact_spec(self, context: Context, platform: Platform, pin: Pin, version: str) -> str:
        return f"{pin.index or channels.CHANNEL}::{pin.name}=={version}"

    def newest_versions(
        self, context: Context, platform: Platform, pins: Sequence[Pin]
    ) -> dict[str, str]:
        from store.registries.conda.solve import newest_conda

        return newest_conda(context, platform, pins)

    def likely_python_project(self, pin: Pin) -> str:
        # The build string of a Python package is like py312h1234 or pyhd8ed.
        return pin.name if re.search("py[0-9h_]", pin.file.rpartition("-")[2]) else ""

    def listed_files(self, context: Context, pin: Pin) -> list[str]:
        from store.registries.conda.list_files_without_download import remote_listing

        url = next(self.pin_addresses(context, pin))
        return (
            remote_listing(context, url, pin.sha256.lower()) if pin.file.endswith(".conda") else []
        )

    def unpack(
        self, file: str, directory: str, label: str, platform: Platform, scanned: ScannedFiles
    ) -> Unpacked:
        from store.registries.conda.unpack import unpack_conda

        return unpack_conda(file, directory, label, platform, scanned)

    def finish(self, installation: Installation) -> Environment:
        from store.registries.conda.post_install import finish_conda

        return finish_conda(installation)

    def file_qualifiers(self, steps: Sequence[Step]) -> dict[str, dict[str, str]]:
        form = r"(?P<subdir>.*)/.*-(?P<build>[^-]+)\.(?P<type>conda|tar\.bz2)"
        return {
            pin.file: found.groupdict() | {"channel": pin.index or channels.CHANNEL}
            for step in steps
            for pin in step.pins
            if (found := re.fullmatch(form, pin.file))
        }


REGISTRY = Conda("conda")
