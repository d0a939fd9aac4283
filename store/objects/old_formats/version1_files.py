"""Works out which files version 1 generated for a store path, as it wrote no record of them.

Version 1's templates are not kept. A script counts as sound if, with the filled-in parts taken
out, the rest has the digest of its template.
"""

import os
import posixpath
import re
import shlex
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from blake3 import blake3

from derivations.file_tree import Entry, Tree
from derivations.recipes.recipe import Environment, variable_name
from store.base.detect_directory_kind import kind_of
from store.base.disk import read_bytes
from store.base.shell_syntax import TOP, csh_lines, csh_word, sh_lines, sh_word
from store.objects.generated_trees import Node, file_node, link_node, listing
from store.objects.merge_environment_variables import add, expand
from store.objects.store_path import StorePath

_LAUNCH, _SH, _CSH = ".store/launch", "etc/profile.d/init.sh", "etc/profile.d/init.csh"
_DRIVER = re.compile(r"/(libcuda|libnvidia-ml)\.so\.1$")
_TEMPLATES = {
    _LAUNCH: "4817552b693f8066",
    _SH: "12fa54d7ea23eca9",
    _CSH: "ccc53bbbb782b604",
}


def generated_tree(path: StorePath) -> Tree:
    """List the files that the first release generated for `path`, as it stored no such list.

    Raises StoreError if a dependency's metadata is lost.
    """
    closure = [*map(path.dependency, path.manifest.references), path]
    plan = {_LAUNCH: _script(path, _LAUNCH, _launch_parts(closure))}
    plan[".store/deps"] = Node(Entry("dir"))
    for used in closure[:-1]:
        text = "../" * 6 + used.path if used.root == path.root else used.location
        plan[f".store/deps/{used.name}"] = link_node(text)
    if kind_of(path.root) in ("export", "area") or (
        _SH not in path.tree and os.path.exists(f"{path.location}/{_SH}")
    ):
        sh, csh = _init_bodies(closure)
        profiles = {_SH: _script(path, _SH, [sh]), _CSH: _script(path, _CSH, [csh])}
        profiles[f"etc/scram.d/{path.name}.xml"] = file_node(_tool_file(path))
        for name, node in profiles.items():
            above = (path.tree.get(n) for n in ("etc", posixpath.dirname(name)))
            if name not in path.tree and all(not e or e.kind == "dir" for e in above):
                plan[name] = node
    return listing(plan)


def _script(path: StorePath, name: str, parts: Sequence[str]) -> Node:
    """Return the generated script `name` of `path` if intact, else an entry that matches no file.

    `parts` are the texts that were filled into its template.
    """
    file = f"{path.location}/{name}"
    rest = data = read_bytes(file) if os.path.isfile(file) and os.access(file, os.R_OK) else b""
    for part in parts:
        rest = rest.replace(os.fsencode(part), b"\0", 1)
    return file_node(data) if blake3(rest).hexdigest(8) == _TEMPLATES[name] else Node(Entry("file"))


def _launch_parts(closure: Sequence[StorePath]) -> list[str]:
    platform, lines = closure[-1].platform, list[str]()
    tops = [f'"$store_top"/.store/deps/{used.name}' for used in closure[:-1]] + ['"$store_top"']
    for member, top in zip(closure, tops, strict=True):
        for table in member.manifest.derivation.run_environments:
            lines += _variable_lines(expand(table, TOP), top)
    return [
        "exit 127\n" + "\n".join(lines) + "\nstore_file=",
        f"={shlex.quote(platform.loader)}\nfor store_prefix in {' '.join(tops[::-1])}; do",
        f"for store_dir in {shlex.join(platform.library_dirs)} $store_libraries",
        f"for store_dir in {shlex.join(platform.python_dirs)}; do",
    ]


def _variable_lines(variables: Environment, top: str) -> list[str]:
    """Return sh lines that set `variables`, and prepend only the items that a search path lacks."""
    lines = []
    for name, value in variables.items():
        if isinstance(value, str):
            lines.append(f"export {name}={sh_word(value, top)}")
        else:
            lines += [
                f'case ":${{{name}-}}:" in *:{word}:*) ;; '
                f'*) export {name}={word}"${{{name}:+:${name}}}" ;; esac'
                for word in (sh_word(item, top) for item in reversed(value))
            ]
    return lines


def _init_bodies(closure: Sequence[StorePath]) -> tuple[str, str]:
    sh, csh = ["store_top=${store_top%/*/*/*/*}"], ["set store_top = ${store_top:h:h:h:h:q}"]
    for path in closure:
        name, own, platform = variable_name(path.name), path.manifest.derivation, path.platform
        root = f"{TOP}/{path.path}" if path.root == closure[-1].root else path.location
        facts = {"ROOT": root, "VERSION": posixpath.basename(path.path), "REVISION": "1"}
        facts["CATEGORY"] = own.group
        stubs = {n.rpartition("/")[0] for n in path.tree if _DRIVER.search(n)}
        libraries = [d for d in platform.library_dirs if d not in stubs]
        wanted = {
            "PATH": [] if platform.loader and own.packages else ["bin"],
            "LD_LIBRARY_PATH": [] if platform.loader or own.packages else libraries,
            "PYTHON3PATH": list(platform.python_dirs),
        }
        variables: Environment = {}
        for table in own.run_environments:
            add(variables, expand(table, root))
        for variable, names in wanted.items():
            add(variables, {variable: tuple(f"{root}/{d}" for d in names if d in path.tree)})
        in_sh = [*(f"{name}_{n}={sh_word(v)}" for n, v in facts.items()), *sh_lines(variables)]
        in_csh = [f"set {name}_{n} = {csh_word(v)}" for n, v in facts.items()]
        in_csh += csh_lines(variables)
        last = path is closure[-1]
        sh += in_sh if last else [f'if [ -z "${{{name}_ROOT-}}" ]; then', *in_sh, "fi"]
        csh += in_csh if last else [f"if (! $?{name}_ROOT) then", *in_csh, "endif"]
    return "\n".join(sh), "\n".join(csh)


def _tool_file(path: StorePath) -> bytes:
    own, base = path.manifest.derivation, f"{variable_name(path.name)}_BASE"
    tool = Element("tool", name=path.name, version=posixpath.basename(path.path))
    if path.manifest.about.homepage:
        SubElement(tool, "info", url=path.manifest.about.homepage)
    for name, entry in sorted(path.tree.items()):
        found = re.fullmatch(r"(.*)/lib([^/]+)\.so", name)
        if found and found[1] in path.platform.library_dirs and ".store/deps/" not in entry.value:
            SubElement(tool, "lib", name=found[2])
    client = SubElement(tool, "client")
    SubElement(client, "environment", name=base, default=f"${variable_name(path.name)}_ROOT")
    gpu = f"{own.backend.name.upper()}_" if own.backend and own.backend.name != "cpu" else ""
    libraries = [(f"{gpu}LIBDIR", name) for name in path.platform.library_dirs]
    for variable, name in [("INCLUDE", "include"), *libraries, ("BINDIR", "bin")]:
        if name in path.tree:
            SubElement(client, "environment", name=variable, default=f"${base}/{name}")
    for variable, name in [
        ("PATH", "bin"),
        *(("PYTHON3PATH", d) for d in own.platform.python_dirs),
    ]:
        if name in path.tree:
            SubElement(tool, "runtime", name=variable, value=f"${base}/{name}", type="path")
    tool.extend(Element("use", name=used.name) for used in own.dependencies if used.kind == "run")
    indent(tool)
    return tostring(tool, encoding="unicode").encode(errors="replace") + b"\n"
