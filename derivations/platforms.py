"""A platform: the facts that sealing, the sandbox and launchers need. It is part of each id."""

from derivations.recipe import Environment, Name, Relative, Requirement, Section, Text

DEFAULT_PLATFORM = "el8_amd64_gcc13"
# The tool's build rules: sealing, trampolines, compiler wrappers, a build's variables and mounts,
# and unpacking imports. A release that changes built bytes raises this, which moves every id.
RULES = 2


class Platform(Section, frozen=True):
    name: Name
    # In a file, the lowest rules that it needs. In a derivation, the rules that build it.
    rules: int
    base: tuple[Requirement, ...]
    library_dirs: tuple[Relative, ...]
    host_libraries: tuple[Text, ...]
    lib64: Relative
    glibc: Text
    python: Text
    python_dirs: tuple[Relative, ...]
    loader: Relative = ""
    debian_suites: tuple[Name, ...] = ()
    environment: Environment = {}

    @property
    def site_packages(self) -> str:
        return self.python_dirs[0]
