"""Expand a recipe's `system`, such as cmake, into its build script and dependencies."""

import re
import shlex
from collections.abc import Iterable, Sequence

import msgspec

from derivations.recipes.build_and_check_scripts import script_of, with_unix_line_ends
from derivations.recipes.read_toml_files import error_at
from derivations.recipes.recipe import (
    SCRIPT_VARIABLE,
    Build,
    Environment,
    Recipe,
    Requirement,
    Section,
    Text,
)

_VARIABLE = rf"\$(?:({SCRIPT_VARIABLE})(?!\w)|\{{({SCRIPT_VARIABLE})\}})"
_IN_CHECKOUT = """
export IS_CHECKOUT=1
system_script() {{
{}
}}
if [ -z "${{REBUILD-}}" ]; then system_script; else
{}
fi
"""
# A function for systems' scripts. It runs an install command, which is its arguments.
_INSTALL = """
install_into_out() {
    "$@" && return
    echo "Installing again with DESTDIR, in case the package names a place outside its prefix."
    rm -rf /build/staged
    DESTDIR=/build/staged "$@"
    for place in "/build/staged$out" /build/staged/{usr/local,usr,}; do
        [ ! -d "$place" ] || { cp -a --remove-destination "$place/." "$out" && rm -rf "$place"; }
        rm -rf /build/staged/store
    done
}
"""


class System(Section, frozen=True):
    """A build system such as cmake. Its scripts can use `args`, `test_args` and `$testing`."""

    script: Text
    description: str = ""
    requires: tuple[Requirement, ...] = ()
    build_requires: tuple[Requirement, ...] = ()
    # Takes the place of `script` in a development checkout's tree, once that has been built.
    rebuild: Text = ""
    # Runs the package's own tests, after `script` has installed it.
    test: Text = ""
    # Runs before the recipe's own check.
    check: Text = ""
    check_requires: tuple[Requirement, ...] = ()
    # What each package of this system gives its users, as a recipe's `[environment]`.
    environment: Environment = {}
    # The build requirements of a pinned source that are not locked, as the system meets them.
    meets: tuple[Text, ...] = ()
    # The build requirements that another package meets.
    stands_for: dict[Text, Text] = {}
    # The recipes that a source is built with if its build requirements name one of these keys.
    tools: dict[Text, tuple[Requirement, ...]] = {}
    # For each of these recipes, the libraries for which a project's pin gets it.
    wheel_libraries: dict[Text, tuple[Text, ...]] = {}

    def tools_for(self, build_requirements: Iterable[str]) -> tuple[str, ...]:
        """Return the recipes that a source needs, given the names of its build requirements."""
        return tuple(sorted({t for name in build_requirements for t in self.tools.get(name, ())}))


def check_build(build: Build, paths: Sequence[str]) -> None:
    """Raise InputError if keys of the [build] table conflict, or one of them has no effect."""
    if build.system and (build.script or build.file):
        hint = "keep one; with a system, give commands of your own as before or after"
        raise error_at(paths, "system", "[build] has both a system and a script", hint)
    for key in ("args", "directory", "before", "after", "test", "test-args"):
        if not build.system and getattr(build, key.replace("-", "_")):
            hint = 'add one, such as system = "cmake"'
            raise error_at(paths, key, f"[build] has {key} but no system", hint)
    if build.test_args and not build.test:
        raise error_at(
            paths, "test-args", "[build] has test-args but runs no tests", "add test = true"
        )


def with_system(recipe: Recipe, system: System, paths: Sequence[str], is_checkout: bool) -> Recipe:
    """Return `recipe` with the build system's script, check and dependencies added."""
    if is_checkout:
        script = _IN_CHECKOUT.format(
            system.script.strip(), system.rebuild.strip() or "system_script"
        )
        system = msgspec.structs.replace(system, script=script, check="")
    build, check = recipe.build, recipe.check
    if build.test and not system.test:
        problem = f"the build system {build.system} cannot run tests"
        raise error_at(paths, "test", problem, "remove test, and run them under after")
    own_check = script_of(check, "check", paths)
    # Files or tools for a check that has no script stay an error.
    if system.check and (own_check or not (check.files or check.requires)):
        check = msgspec.structs.replace(
            check,
            script=_joined(system.check, own_check),
            file="",
            requires=with_requirements(check.requires, system.check_requires),
        )
    return msgspec.structs.replace(
        recipe,
        requires=with_requirements(recipe.requires, system.requires),
        build_requires=with_requirements(recipe.build_requires, system.build_requires),
        build=msgspec.structs.replace(build, script=_script(build, system)),
        check=check,
        environment=system.environment | recipe.environment,
    )


def _script(build: Build, system: System) -> str:
    arguments = f"args=({' '.join(map(_word, build.args))})"
    test_arguments = f"test_args=({' '.join(map(_word, build.test_args))})"
    return _joined(
        f"{arguments}\n{test_arguments}\ntesting={'ON' if build.test else 'OFF'}",
        _INSTALL if "install_into_out" in system.script else "",
        build.before,
        f"cd {shlex.quote(f'/build/src/{build.directory}')}",
        system.script,
        system.test if build.test else "",
        build.after and "cd /build/src",
        build.after,
    )


def _joined(*scripts: str) -> str:
    return "".join(f"{with_unix_line_ends(script).strip()}\n" for script in scripts if script)


def _word(text: str) -> str:
    """Quote `text` as one bash word, in which only a build's own variables, as `$out`, expand."""
    word, end = "", 0
    for found in re.finditer(_VARIABLE, text, re.ASCII):
        word += f'{shlex.quote(text[end : found.start()])}"${{{found[1] or found[2]}}}"'
        end = found.end()
    return word + shlex.quote(text[end:])


def with_requirements(own: tuple[str, ...], more: Sequence[str]) -> tuple[str, ...]:
    """Return the requirements `own`, and those of `more` whose package `own` does not name."""
    names = {text.partition("@")[0] for text in own}
    return (*own, *(text for text in more if text.partition("@")[0] not in names))
