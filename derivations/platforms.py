"""A platform: the facts that sealing, the sandbox and launchers need. It is part of each id."""

from derivations.recipe import Environment, Name, Relative, Requirement, Section, Text

DEFAULT_PLATFORM = "el8_amd64_gcc13"


class Platform(Section, frozen=True):
    name: Name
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
