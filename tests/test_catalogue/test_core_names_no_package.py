"""What is special about a package stands in the catalogue, and not in the tool's source."""

import ast
import re
from fnmatch import fnmatch
from pathlib import Path

from derivations.catalogue import BUILT_IN, Catalogue
from derivations.gpu_backends import GPU_BACKENDS

TOP = Path(BUILT_IN).parent.parent
# Programs and hardware that only one of the catalogue's packages has.
OTHER_NAMES = ["nvcc", "hipconfig", "torch", "_openmp_mutex", "gfx[0-9][0-9a-z-]*"]
# These may be named anywhere.
FORMAT_WORDS = {
    *GPU_BACKENDS,  # the values of STORE_BACKEND and of [backend] name
    "hip",  # a key of a project's [flags], and a source file's suffix
    "model-gpu",  # a key of [check] and a flag of `store run`; see the second test
    "bubblewrap",  # the sandbox itself
    "python3",  # every platform has a Python, which launchers start and sealing compiles with
    "cmake",  # sealing and views know the format of its files, as they do pkg-config's
    "pkg-config",
    "make",  # also an English word
    "shell",
}
# The names that some files may use, by a pattern for those files.
EXCEPTIONS = {
    # `store new` writes recipes, so it has to say what they require.
    "store/author/*": ".*",
    # The sandbox shares out jobs through the build tools that it runs, and reads their messages.
    "store/stage/*": "ninja",
    "store/objects/dependency_seen_by_build.py": "ninja",
    "store/stage/build_log.py": "gcc",
    # The directory in which any gcc seeks its specs.
    "store/stage/cancel_march_native.py": "gcc",
    # ccache knows this compiler by its name, and its hook has to do the same.
    "store/stage/templates/cache-key.sh": "nvcc",
    # The name of an ELF section.
    "store/audit/causes/elf_differences.py": "llvm",
    # An audit's variation is a small library, which it compiles.
    "store/build/vary_environment_for_audit.py": "gcc",
    # The reader of old manifests fills in keys that their recipes lacked.
    "store/objects/manifest.py": "nvcc|hipcc",
    # A directory of every Debian system, which only builds read.
    "store/registries/debian/hardcoded_usr_paths.py": "gcc",
    # A program that begins with `#!perl` is a kind of file.
    "store/objects/unsafe_path_characters.py": "perl",
    # Examples in advice to the user.
    "store/audit/causes/kinds_of_cause.py": "nvcc",
    "derivations/recipes/*": "gfx90a|gfx942",
}


def texts_in(file):
    """The strings of a module without its docstrings, or a template without its comments."""
    if file.suffix != ".py":
        return [line for line in file.read_text().splitlines() if not re.match(r"\s*#", line)]
    nodes = list(ast.walk(ast.parse(file.read_text())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = [n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings]
    return [str(value) for value in constants if isinstance(value, str | bytes)]


def core_texts():
    files = [TOP / "cli.py"]
    for package in ("derivations", "sandbox", "store"):
        files += sorted((TOP / package).rglob("*"))
    for file in files:
        if file.is_file() and file.suffix != ".pyc" and not file.is_relative_to(BUILT_IN):
            yield from ((str(file.relative_to(TOP)), text) for text in texts_in(file))


def test_the_source_names_no_package_of_the_catalogue():
    names = [*map(re.escape, set(Catalogue().names()) - FORMAT_WORDS), *OTHER_NAMES]
    named = re.compile(rf"(?<![\w-])({'|'.join(names)})(?![\w-])")

    def is_excepted(file, name):
        return any(fnmatch(file, f) and re.fullmatch(n, name) for f, n in EXCEPTIONS.items())

    found = {(file, name) for file, text in core_texts() for name in named.findall(text)}
    assert sorted(pair for pair in found if not is_excepted(*pair)) == []


def test_the_model_is_named_only_as_a_key_and_a_flag():
    as_a_recipe = re.compile(r"(?<!--)(?<!has )model-gpu")
    assert [file for file, text in core_texts() if as_a_recipe.search(text)] == []
