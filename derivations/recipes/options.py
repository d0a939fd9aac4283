"""Work out the values of a recipe's options, from its defaults and `--set PKG.OPTION=VALUE`."""

from collections.abc import Mapping, Sequence

from derivations.errors import InputError, require_utf8, suggest
from derivations.recipes.read_toml_files import locate
from derivations.recipes.recipe import OptionValue, Recipe

_BOOLEANS = dict.fromkeys(("1", "true", "on", "yes"), True)
_BOOLEANS |= dict.fromkeys(("0", "false", "off", "no"), False)


def parse_overrides(texts: Sequence[str]) -> dict[str, dict[str, str]]:
    """Parse `PKG.OPTION=VALUE` texts into `{package: {option: value}}`. Raises InputError."""
    overrides: dict[str, dict[str, str]] = {}
    for text in texts:
        require_utf8(text, "--set", "give the value in UTF-8")
        key, equals, value = text.partition("=")
        package, _, option = key.rpartition(".")
        if not (equals and package and option) or (option == "version" and not value):
            raise InputError(
                "bad-option", f"cannot read --set {text}", "write --set PKG.OPTION=VALUE"
            )
        overrides.setdefault(package, {})[option] = value
    return overrides


def resolve(recipe: Recipe, overrides: Mapping[str, str]) -> dict[str, OptionValue]:
    """Return the recipe's options with `overrides` applied, each parsed as its default's type."""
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
    if (recipe.backend or recipe.gpu.backend) and isinstance(gpus := values.get("targets"), tuple):
        # GPUs are a set, so the order in which they are written must not change an id.
        values["targets"] = tuple(sorted(set(gpus), key=lambda gpu: (len(gpu), gpu)))
    return values


def as_text(value: OptionValue) -> str:
    """Return an option's value as the text that a script finds in `$OPTION_<NAME>`."""
    if isinstance(value, tuple):
        return " ".join(value)
    return str(int(value)) if isinstance(value, bool) else str(value)


def holds(
    when: Mapping[str, bool | int | str],
    values: Mapping[str, OptionValue],
    defaults: Mapping[str, OptionValue],
    paths: Sequence[str],
) -> bool:
    """Return whether a recipe's `when` condition is true of its option `values`.

    Each option must equal the wanted value or, as a list, contain it. The wanted value is read as
    the option's type. Raises InputError, which names a line of the recipe files `paths`, if it
    cannot be, or if it is another spelling of the option's value.
    """
    try:
        # Test every condition, so that a mistake shows whatever the other options are set to.
        results = [_matches(option, wanted, values) for option, wanted in when.items()]
        for option, wanted in when.items():
            _refuse_respelling(option, str(wanted), values[option])
            _refuse_respelling(option, str(wanted), defaults[option])
    except InputError as error:
        message = f"{locate(paths, 'when')}: {error.message}"
        raise InputError(error.reason, message, error.hint) from None
    return all(results)


def _matches(option: str, wanted: bool | int | str, values: Mapping[str, OptionValue]) -> bool:
    if option not in values:
        hint = suggest(option, values, "declare it under [options]")
        raise InputError("unknown-option", f"there is no option {option}", hint)
    value = values[option]
    text = str(wanted).lower() if isinstance(wanted, bool) else str(wanted)
    if isinstance(wanted, bool) and isinstance(value, str | tuple):
        problem = f"the option {option} holds text, so it is never {text}"
        raise InputError("bad-option", problem, "give the text in quotes")
    read = _read(text, value, option)
    if not isinstance(value, tuple):
        return read == value
    if text not in value and read != (text,):
        problem = f"{text!r} is not one item of the list {option}"
        raise InputError("bad-option", problem, "name one item, and repeat the source for another")
    return text in value


def _refuse_respelling(option: str, wanted: str, value: OptionValue) -> None:
    """Raise InputError if `wanted` differs from the option's value only by case, `_` or spaces."""
    if isinstance(value, int) or wanted in (items := (value,) if isinstance(value, str) else value):
        return
    for item in items:
        if _plain_spelling(item) == _plain_spelling(wanted):
            problem = f"the condition asks for {wanted!r}, but the option {option} has {item!r}"
            raise InputError("near-miss", problem, "spell both the same way")


def _plain_spelling(text: str) -> str:
    return text.strip().lower().replace("_", "-")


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
