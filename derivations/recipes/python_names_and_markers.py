"""Normalise Python project names and versions, and evaluate requirements' environment markers."""

import re
from collections.abc import Collection
from typing import TYPE_CHECKING

from derivations.recipes.platforms import Platform

if TYPE_CHECKING:
    from packaging.requirements import Requirement


def project_name(name: str) -> str:
    """Return a Python project's name in its normal form (PEP 503)."""
    return re.sub(r"[-_.]+", "-", name).lower()


def upstream_version(version: str) -> str:
    """Return a distribution's version without its epoch, revision and repacking suffix."""
    return re.sub(r"^[0-9]+:|[-+~].*", "", version)


def python_release(platform: Platform) -> str:
    """Return a late release, such as 3.12.99, of the Python series that the platform names."""
    return f"{platform.python}.99"


def applies(requirement: "Requirement", platform: Platform, extras: Collection[str] = ()) -> bool:
    """Return whether the requirement's marker holds on `platform`, for any of `extras` or none."""
    if requirement.marker is None:
        return True
    values = {
        "python_version": platform.python,
        "python_full_version": python_release(platform),
        "implementation_version": python_release(platform),
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
        "platform_machine": platform.processor,
        "platform_release": "0",
        "platform_version": "",
    }
    try:
        return any(requirement.marker.evaluate(values | {"extra": e}) for e in ("", *extras))
    except ValueError:
        # It compares what cannot be compared, as in `os_name ~= "a"`.
        return False
