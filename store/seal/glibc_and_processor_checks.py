"""Check that a package's ELF files can run wherever its platform promises."""

from collections.abc import Iterable, Mapping

from store.base.elf import Elf, is_foreign
from store.base.units import first_few
from store.seal.output_being_sealed import Output


def require_glibc(output: Output, elves: Mapping[str, Elf]) -> None:
    """Raise StoreError if a built ELF file needs a newer glibc than the platform promises.

    For imported registry packages it only warns.
    """
    promised = tuple(map(int, output.platform.glibc.split(".")))
    if newer := {name: elf.glibc for name, elf in elves.items() if elf.glibc[:2] > promised}:
        version = ".".join(map(str, max(newer.values())))
        problem = (
            f"glibc {version} is needed by {first_few(newer)}, but "
            f"{output.platform.name} promises to run on {output.platform.glibc}"
        )
        if not output.imported:
            hint = "build it from source, take a build for older systems, or use a newer platform"
            raise output.error("newer-glibc", problem, hint)
        output.warn(problem)


def name_foreign_files(output: Output, names: Iterable[str]) -> None:
    machine = output.platform.cpu.elf_machine
    if foreign := [name for name in names if is_foreign(f"{output.directory}/{name}", machine)]:
        files = first_few(foreign)
        output.warn(f"the libraries that {files} need are not checked: it is another processor's")
