"""The launcher, `.store/launch`, and the stubs that ask it how to start a program.

Each tree has the same launcher around a record of its own. A stub or a script reads the one at the
top of whatever tree it lies in, so the same bytes work in a store path, a view and the sandbox.
"""

import os
import posixpath
import re
import shlex
from collections.abc import Sequence

from derivations.recipes.platforms import Platform
from derivations.recipes.recipe import Environment, variable_name
from store.base.shell_syntax import DEFAULT_NOTE, TOP, Default, Fallback, sh_lines, sh_word
from store.base.templates import render
from store.objects.launch.elf_stub import stub
from store.objects.manifest import GENERATED, LAUNCH_FILE, Manifest
from store.objects.merge_environment_variables import closure_variables

# It starts the program that its first argument names, with the loader of its tree.
EXEC_PROGRAM = "bin/store-exec"
_STUB_SETTINGS = re.compile(rb"(store_program=.*) store_name=\$1( store_libraries=.*) store_stub=")


def sidecar(path: str) -> str:
    """Return the hidden name that the program `path` gets when a launcher takes its place.

    It stays in the same directory, so that `$ORIGIN` keeps its meaning.
    """
    directory, name = posixpath.split(path)
    return posixpath.join(directory, f".{name}-real")


def program_stub(
    platform: Platform,
    path: str,
    program: str = "",
    library_dirs: Sequence[str] = (),
    *,
    is_elf: bool = True,
) -> bytes:
    """Return a stub to lie at `path` in a tree, which starts `program`, or else its sidecar.

    It adds `library_dirs` to the search for libraries. Without `is_elf`, `program` may also be a
    script or another stub.
    """
    depth, program = path.count("/"), program or sidecar(path)
    return stub(
        f"store_top=${{0%{'/*' * (depth + 1)}}} store_program={shlex.quote(program)} store_name=$1 "
        f"store_libraries={shlex.quote(' '.join(library_dirs))} "
        f"store_stub={'$0' if is_elf else ''} store_caller=$0; "
        f'shift; . "$store_top/{LAUNCH_FILE}"',
        platform.processor,
    )


def stub_settings(content: bytes) -> str:
    """Return the sh assignments by which a stub names its program and libraries, or ''."""
    found = _STUB_SETTINGS.search(content)
    return os.fsdecode(found[1] + found[2]) if found else ""


def package_launch_script(manifest: Manifest, references: Sequence[Manifest]) -> bytes:
    """Return the launcher of a store path, whose closure lies behind `.store/deps`."""
    closure = [(m, f"{TOP}/{GENERATED}/deps/{m.derivation.name}") for m in references]
    closure.append((manifest, TOP))
    # A view or a check that holds this path has set the texts for a merged prefix, which has more.
    loaded = f"${{STORE_CHECKED:-${{{variable_name(manifest.derivation.name)}_ROOT-}}}}"
    variables = closure_variables(closure)
    paths: Environment = {n: value for n, value in variables.items() if type(value) is tuple}
    record = [f'if [ "{loaded}" -ef "$store_top" ]; then', *variable_lines(paths)]
    for name, value in variables.items():
        if isinstance(value, Fallback):
            record.append(f"store_line={sh_word(':'.join(value))}")
            record.append(f'store_append {name} "${{{DEFAULT_NOTE}{name}:-$store_line}}"')
    record += ["else", *variable_lines(variables), "fi"]
    platform = manifest.derivation.platform
    return launch_script(platform, [top for _, top in reversed(closure)], record, platform.loader)


def launch_script(
    platform: Platform, prefixes: Sequence[str], record: Sequence[str] = (), loader: str = ""
) -> bytes:
    """Return a launcher script that seeks a program and its libraries in `prefixes`.

    It first runs the sh lines `record`.
    """
    names = ("variables.sh", "certificates.sh", "exec-program.sh", "start-script-interpreter.sh")
    functions = (render("objects", name) for name in names)
    return render(
        "objects",
        "launch.sh",
        functions=os.fsdecode(b"\n".join(functions)),
        record="\n".join(record),
        prefixes=" ".join(map(sh_word, prefixes)),
        library_dirs=shlex.join(platform.library_dirs),
        loader=shlex.quote(loader),
        host_loader=platform.cpu.loader,
        exec_program=EXEC_PROGRAM,
    )


def variable_lines(variables: Environment, to_front: bool = False) -> list[str]:
    """Return the sh lines with which a launcher sets the environment `variables`.

    A search path gains the items that it lacks. With `to_front`, all of them move to its front.
    A `Fallback` goes to its end.
    """
    lines, exported = [], []
    for name, value in variables.items():
        if isinstance(value, Fallback):
            lines.append(f"store_append {name} {sh_word(':'.join(value))}")
        elif isinstance(value, str) or to_front:
            lines += sh_lines({name: value})
        else:
            lines += [
                f'case ":${{{name}-}}:" in *:{word}:*) ;; *) store_prepend {name} {word} ;; esac'
                for word in map(sh_word, reversed(value))
            ]
        if isinstance(value, str) and not isinstance(value, Default):
            exported.append(name)
    # In one step, as `store_set` would be slow for a large stack's many NAME_ROOT.
    return [*lines, f'store_changed="${{store_changed-}} {" ".join(exported)} "']
