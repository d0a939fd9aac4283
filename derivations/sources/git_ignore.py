"""Choose the files of a source as git does: by a checkout's .gitignore files and its index."""

import codecs
import os
import re
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

from derivations.sources.git_index import tracked_paths

if TYPE_CHECKING:
    from dulwich.ignore import Pattern

# The link beside store.toml that leads to the project's environment. It is in no source.
ENVIRONMENT_LINK = ".store-env"


class Patterns:
    """A list of .gitignore patterns. They apply to the paths below the directory `base`."""

    def __init__(self, lines: Iterable[bytes], base: str = "") -> None:
        self._base = base
        self._patterns = [pattern for line in lines if (pattern := compile_pattern(line))][::-1]

    def excludes(self, path: str, is_dir: bool) -> bool | None:
        """Return True if `path` is excluded, False if a `!` line keeps it, else None."""
        if not self._patterns:
            return None
        name = os.fsencode(path[len(self._base) :])
        return next((p.is_exclude for p in self._patterns if p.matches(name, is_dir)), None)


@lru_cache(maxsize=4096)
def compile_pattern(line: bytes) -> "Pattern | None":
    """Compile one line of a .gitignore. Return None if it is malformed, and so matches nothing."""
    from dulwich.ignore import Pattern
    from dulwich.wildmatch import MalformedPattern

    if _ends_in_escape(line.removesuffix(b"/")):
        return None
    try:
        # To git, an escaped slash is a slash.
        return Pattern(re.sub(rb"(\\\\)|\\(/)", rb"\1\2", line))
    except MalformedPattern:
        return None


def _trimmed(line: bytes) -> bytes:
    """Return `line` without its trailing spaces, but keep one that a backslash escapes."""
    kept = line.rstrip(b" ")
    return line[: len(kept) + _ends_in_escape(kept)]


def _ends_in_escape(text: bytes) -> bool:
    return (len(text) - len(text.rstrip(b"\\"))) % 2 == 1


class Checkout:
    """A git work tree, whose index is read only when the tracked files are first asked for."""

    def __init__(self, top: str) -> None:
        self.top = top

    @cached_property
    def tracked(self) -> dict[str, bool]:
        return tracked_paths(self.top)


class IgnoreRules(NamedTuple):
    """The .gitignore rules that apply in the directory `base` of a checkout, such as `src/`."""

    checkout: Checkout
    base: str = ""
    # The .gitignore files that apply, the innermost first.
    files: tuple[Patterns, ...] = ()
    # In an ignored directory, only tracked files count.
    ignored: bool = False

    def ignores(self, name: str, is_dir: bool) -> bool:
        return self._matches(name, is_dir) and self.base + name not in self.checkout.tracked

    @property
    def is_kept_empty(self) -> bool:
        """Whether git creates this directory even when it is empty, as it is a submodule's."""
        return self.checkout.tracked.get(self.base[:-1], False)

    def enter(self, name: str) -> Self:
        """Return the rules that apply in the subdirectory `name`."""
        ignored = self._matches(name, True)
        return self._replace(base=f"{self.base}{name}/", ignored=ignored).with_own_file()

    def with_own_file(self) -> Self:
        file = f"{self.checkout.top}/{self.base}.gitignore"
        if self.ignored or not os.path.isfile(file) or os.path.islink(file):
            return self
        with open(file, "rb") as stream:
            text = stream.read().removeprefix(codecs.BOM_UTF8) + b"\n"
        lines = [_trimmed(line) for line in re.split(rb"\r?\n", text) if line and line[:1] != b"#"]
        return self._replace(files=(Patterns(lines, self.base), *self.files))

    @property
    def has_tracked_files(self) -> bool:
        return not self.base or self.base[:-1] in self.checkout.tracked

    def _matches(self, name: str, is_dir: bool) -> bool:
        if self.ignored:
            return True
        for patterns in self.files:
            if (excludes := patterns.excludes(self.base + name, is_dir)) is not None:
                return excludes
        return False


class FileFilter(NamedTuple):
    """Decides which entries of a source directory a build gets, by `exclude` and .gitignore."""

    exclude: Patterns
    rules: IgnoreRules | None
    # The recipe keeps this directory, or one above it, by a line that starts with `!`.
    is_named: bool = False
    # A link in a checkout led to this directory, or to one above it.
    is_linked_from_checkout: bool = False

    @classmethod
    def of(cls, directory: str, exclude: Iterable[str] = ()) -> Self:
        return cls(Patterns(map(os.fsencode, exclude)), rules_of(os.path.realpath(directory)))

    def leaves_out(self, path: str, is_dir: bool) -> Literal["", "excluded", "ignored"]:
        """Return "excluded" if the recipe leaves `path` out, "ignored" if git does, else ""."""
        name = path.rpartition("/")[2]
        if name == ".git" or name.startswith(ENVIRONMENT_LINK):
            return "excluded"
        if excludes := self.exclude.excludes(path, is_dir):
            return "excluded"
        is_ignored = excludes is None and self.rules and self.rules.ignores(name, is_dir)
        return "ignored" if is_ignored else ""

    def is_chosen(self, path: str, is_dir: bool) -> bool:
        """Return whether git tracks `path`, or a `!` line of the recipe's `exclude` keeps it."""
        if self.is_named or self.exclude.excludes(path, is_dir) is False:
            return True
        rules, name = self.rules, path.rpartition("/")[2]
        return rules is not None and rules.base + name in rules.checkout.tracked

    @property
    def needs_tracking(self) -> bool:
        """Whether this directory belongs to a checkout, so that untracked files are reported."""
        return self.rules is not None or self.is_linked_from_checkout

    def is_target_chosen(self, path: str, target: str) -> bool:
        """Return whether a `!` line of `exclude` keeps the link `path`, or git tracks `target`."""
        directory, name = os.path.split(target)
        if self._replace(rules=None).is_chosen(path, False):
            return True
        return self.of(directory).is_chosen(name, False)

    def enter(self, path: str, host: str, by_link: bool) -> Self:
        """Return the filter for the source's subdirectory `path`, whose real path is `host`."""
        is_named = self.is_named or self.exclude.excludes(path, True) is False
        if by_link:
            return self._replace(
                rules=rules_of(host), is_named=is_named, is_linked_from_checkout=self.needs_tracking
            )
        rules = rules_of_top(host)
        if rules is None and self.rules:
            rules = self.rules.enter(path.rpartition("/")[2])
            if rules.ignored and self.exclude.excludes(path, True) is False:
                rules = None
        return self._replace(rules=rules, is_named=is_named)


def rules_of_top(directory: str) -> IgnoreRules | None:
    """Return the ignore rules of `directory` if it is the top of a git checkout, else None."""
    mark = f"{directory}/.git"
    is_top = os.path.isfile(mark) or os.path.exists(f"{mark}/HEAD")
    return IgnoreRules(Checkout(directory)).with_own_file() if is_top else None


def rules_of(directory: str) -> IgnoreRules | None:
    """Return the ignore rules that apply in `directory`, which must be a real path.

    Returns None if all its files count: outside any checkout, or if git ignores the directory as a
    whole, as it does a build directory or a virtual environment.
    """
    top, below = directory, []
    while (rules := rules_of_top(top)) is None:
        top, name = os.path.split(top)
        if not name:
            return None
        below.append(name)
    for name in reversed(below):
        rules = rules.enter(name)
    hides_itself = os.path.isfile(f"{directory}/.gitignore") and rules.ignores(".gitignore", False)
    return None if (rules.ignored or hides_itself) and not rules.has_tracked_files else rules
