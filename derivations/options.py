"""Options: their defaults in a recipe, and `--set PKG.OPTION=VALUE`."""

from collections.abc import Mapping, Sequence

from derivations.errors import InputError, suggest
from derivations.recipe import OptionValue, Recipe

_BOOLEANS = dict.fromkeys(("1", "true", "on", "yes"), True) | dict.fromkeys(
    ("0", "false", "off", "no"), False
)


def parse_overrides(texts: Sequence[str]) -> dict[str, dict[str, str]]:
    """`PKG.OPTION=VALUE` texts, by package and option."""
    overrides: dict[str, dict[str, str]] = {}
    for text in texts:
        key, equals, value = text.partition("=")
        package, _, option = key.rpartition(".")
        if not (equals and package and option):
            raise InputError(
                "bad-option", f"cannot read --set {text}", "write --set PKG.OPTION=VALUE"
            )
        overrides.setdefault(package, {})[option] = value
    return overrides


def resolve(recipe: Recipe, overrides: Mapping[str, str]) -> dict[str, OptionValue]:
    """Each override is read as the type of the option's default."""
    values = dict(recipe.options)
    for option, text in overrides.items():
        if option == "version":
            continue
        if option not in values:
            raise InputError(
                "unknown-option",
                f"{recipe.name} {recipe.version} has no option {option}",
                suggest(option, values, f"its options are: {', '.join(values) or 'none'}"),
            )
        values[option] = _read(text, values[option], f"{recipe.name}.{option}")
    return values


def as_text(value: OptionValue) -> str:
    """What a script finds in `$OPTION_<NAME>`."""
    if isinstance(value, tuple):
        return " ".join(value)
    return str(int(value)) if isinstance(value, bool) else str(value)


def holds(when: Mapping[str, bool | int | str], values: Mapping[str, OptionValue]) -> bool:
    """Whether each named option equals the wanted value or, being a list, holds it."""
    return all(
        wanted in value if isinstance(value := values[option], tuple) else wanted == value
        for option, wanted in when.items()
    )


def _read(text: str, default: OptionValue, label: str) -> OptionValue:
    try:
        if isinstance(default, bool):
            return _BOOLEANS[text.lower()]
        if isinstance(default, int):
            return int(text)
    except (KeyError, ValueError):
        wanted = "true or false" if isinstance(default, bool) else "a whole number"
        raise InputError("bad-option", f"{label} cannot be {text!r}", f"give {wanted}") from None
    if isinstance(default, tuple):
        return tuple(text.replace(",", " ").replace(";", " ").split())
    return text
