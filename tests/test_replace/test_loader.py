"""On random pairs of libraries, the check of symbols says what the dynamic loader says."""

import random
import subprocess
from collections import Counter

import pytest

from derivations.catalogue import Catalogue
from derivations.derivation import Derivation
from derivations.recipes.platforms import DEFAULT_PLATFORM
from derivations.sources.hash_local_files import read_directory
from store.errors import StoreError
from store.objects.manifest import Provenance, describe
from store.objects.store_path import unregistered_path
from store.replace.missing_symbol_checks import require_symbols
from tests.support.driver import write_files

LOADER = "/lib64/ld-linux-x86-64.so.2"
NAMES = ("a", "b", "c", "d")
VERSIONS = ("V1", "V2", "V3")
CHANGES = (
    "drop",
    "drop",
    "add",
    "resize",
    "version",
    "hide",
    "move",
    "soname",
    "versions",
    "unlink",
)


class Library:
    """libtop, which needs libsub. Each symbol has a home, a size (0 for code) and a version."""

    def __init__(self, rng):
        self.soname, self.needs_sub = "libtop.so.1", True
        self.versions = VERSIONS if rng.random() < 0.7 else ()
        self.homes = {name: rng.choice(("top", "top", "sub")) for name in NAMES}
        self.sizes = {name: rng.choice((0, 0, 8)) for name in NAMES}
        self.version_of = {name: rng.choice(VERSIONS) for name in NAMES}
        self.hidden = set()

    def change(self, rng, kind):
        name = rng.choice(NAMES)
        if kind == "drop":
            self.homes[name] = None
        elif kind == "add":
            self.homes["e"], self.sizes["e"], self.version_of["e"] = "top", 0, "V3"
        elif kind == "resize":
            self.sizes[name] *= rng.choice((2, 0.5))
        elif kind == "version":
            self.version_of[name] = rng.choice(VERSIONS)
        elif kind == "hide":
            self.hidden.add(name)
        elif kind == "move":
            self.homes[name] = "sub" if self.homes[name] == "top" else "top"
        elif kind == "soname":
            self.soname = rng.choice(("libtop.so.1", "libtop.so.2"))
        elif kind == "versions":
            self.versions = VERSIONS[:2] if self.versions == VERSIONS else VERSIONS
        else:
            self.needs_sub = False

    def commands(self, folder):
        for home, soname in (("sub", "libsub.so.1"), ("top", self.soname)):
            text, script = "", ""
            for name in (name for name in self.homes if self.homes[name] == home):
                version = self.version_of[name] if self.version_of[name] in self.versions else ""
                own = f"{name}_impl" if version else name
                size = int(self.sizes[name])
                text += f"char {own}[{size}] = {{1}};\n" if size else f"void {own}(void) {{}}\n"
                if version:
                    at = "@" if name in self.hidden else "@@"
                    text += f'__asm__(".symver {own}, {name}{at}{version}");\n'
            if self.versions:
                write_files(folder, {"map": "".join(f"{v} {{}};\n" for v in self.versions)})
                script = f"-Wl,--version-script={folder}/map"
            write_files(folder, {f"{home}.c": text, "lib/keep": ""})
            sub = f"{folder}/lib/libsub.so.1" if home == "top" and self.needs_sub else ""
            yield (
                f"$CC -shared -fPIC {folder}/{home}.c {sub} {script} -Wl,-soname,{soname} "
                f"-o {folder}/lib/{soname}"
            )


def write_case(folder, seed):
    """Yield the commands that make the old libraries, a user of them, and the new libraries."""
    rng = random.Random(seed)
    library = Library(rng)
    yield from library.commands(folder / "old")
    is_program = rng.random() < 0.6
    text, body = "", ""
    for name in rng.sample(NAMES, 3):
        # Only for a program's copy does the loader know the size that is expected.
        if library.sizes[name] and is_program:
            text, body = f"{text}extern char {name}[];\n", f"{body}{name}[0]++;"
        elif not library.sizes[name]:
            weak = "__attribute__((weak))" if rng.random() < 0.2 and not is_program else ""
            text, body = f"{text}{weak} void {name}(void);\n", f"{body}{name}();"
    write_files(folder, {"user.c": f"{text}void _start(void) {{ {body} }}", "user/lib/keep": ""})
    old = folder / "old/lib"
    # A shared library may use what only its own library names.
    flags = f"-fno-pic -no-pie {old}/libsub.so.1" if is_program else "-shared -fPIC"
    yield f"$CC {folder}/user.c {old}/libtop.so.1 {flags} -o {folder}/user/lib/user.so"
    for kind in rng.sample(CHANGES, rng.randint(1, 2)):
        library.change(rng, kind)
    yield from library.commands(folder / "new")


def loader_complains(folder, side):
    """As `ldd -r` does, bind every symbol and run nothing."""
    env = {"LD_LIBRARY_PATH": f"{folder}/{side}/lib"}
    env |= dict.fromkeys(("LD_TRACE_LOADED_OBJECTS", "LD_WARN", "LD_BIND_NOW"), "1")
    done = subprocess.run([LOADER, folder / "user/lib/user.so"], env=env, capture_output=True)
    return (done.stderr or (done.stdout if b"not found" in done.stdout else b"")).decode()


def check_complains(folder, platform):
    def package(name, side):
        tree = read_directory(str(folder / side)).tree
        manifest = describe(Derivation(name, "1", "g", platform), tree, Provenance("built"))
        return unregistered_path(manifest, tree, str(folder / side))

    user = package("user", "user")
    before, now = ({"user": user, "lib": package("lib", side)} for side in ("old", "new"))
    try:
        require_symbols("user", before, now)
    except StoreError as error:
        return error.message
    return ""


@pytest.mark.parametrize(
    "seeds", [range(12), pytest.param(range(12, 312), marks=pytest.mark.large)], ids=["few", "many"]
)
def test_the_verdict_is_the_loaders(store, tmp_path, seeds):
    commands = [line for seed in seeds for line in write_case(tmp_path / str(seed), seed)]
    script = "\n".join(['CC="cc -nostdlib -Wl,--no-as-needed"', *commands])
    store("run", "gcc", "--", "sh", "-e", write_files(tmp_path, {"make.sh": script}) / "make.sh")
    platform, verdicts = Catalogue().platform(DEFAULT_PLATFORM), Counter()
    for seed in seeds:
        folder = tmp_path / str(seed)
        assert not loader_complains(folder, "old"), seed
        theirs, ours = loader_complains(folder, "new"), check_complains(folder, platform)
        assert bool(theirs) == bool(ours), f"seed {seed}: {theirs or ours}"
        verdicts[bool(ours)] += 1
    print(f"{verdicts[True]} refused and {verdicts[False]} accepted")
    assert min(verdicts[True], verdicts[False]) >= len(seeds) // 5


def test_a_plugin_that_names_no_library_is_checked_against_what_loads_it(store, tmp_path):
    script = """
    mkdir old new user
    build() { echo "$2" | cc -nostdlib -shared -fPIC -xc - -o $1; }
    build old/host.so 'void kept(void) {} void dropped(void) {}'
    build new/host.so 'void kept(void) {}'
    build user/fine.so 'void kept(void); void f(void) { kept(); }'
    build user/broken.so 'void dropped(void); void f(void) { dropped(); }'
    """
    store("run", "gcc", "--", "sh", "-ec", script, cwd=tmp_path)
    lines = check_complains(tmp_path, Catalogue().platform(DEFAULT_PLATFORM)).splitlines()
    assert lines[1:] == ["  broken.so uses dropped of host.so, which would be gone or resized"]
