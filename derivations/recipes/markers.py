"""Evaluate the environment markers of Python requirements for a platform."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from derivations.recipes.platforms import Platform

if TYPE_CHECKING:
    from packaging.requirements import Requirement


def python_release(platform: Platform) -> str:
    """Return a late release, such as 3.12.99, of the Python series that the platform names."""
    return f"{platform.python}.99"


def applies(requirement: "Requirement", platform: Platform, extras: Collection[str] = ()) -> bool:
    """Whether its marker holds on `platform`, with none or with one of `extras`."""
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
