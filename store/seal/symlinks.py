"""Make the links that a recipe asks for, and make every link relative."""

import glob
import os
import posixpath
from collections.abc import Sequence

from store.base.untrusted_directories import make_directories
from store.objects.embedded_prefixes import sandbox_prefix
from store.seal.output_being_sealed import Output, PackagePath, is_listed, merged_path
from store.views.merge_and_collision_rules import link_text


def add_declared_links(output: Output) -> None:
    """Create the recipe's [links], sorted, since the order of its keys is not in the id."""
    links = dict(sorted(output.derivation.links.items()))
    directories = [key for key in links if key.endswith("/")]
    for key in (key for key in links if key not in directories):
        add_link(output, key, output.find(links[key][0]) or ("", links[key][0]))

    def can_be_filled(key: str) -> bool:
        return all(glob.glob(pattern, root_dir=output.directory) for pattern in links[key])

    while directories:
        # One directory's patterns may be meant for the links of another.
        directories.remove(key := next(filter(can_be_filled, directories), directories[0]))
        _link_matches(output, key, links[key])


def _link_matches(output: Output, directory: str, patterns: Sequence[str]) -> None:
    for pattern in patterns:
        found = sorted(glob.glob(pattern, root_dir=output.directory))
        if not found:
            raise output.error(
                "missing-output",
                f"[links] {directory} asks for {pattern}, which matches nothing",
                "fix the pattern or the build",
            )
        for path in found:
            name = directory + posixpath.basename(path)
            # A vendor's own copy of libgomp, say, leaves the name to the package that has it.
            holder = output.find(name) if output.imported else None
            add_link(output, name, holder if holder and holder[0] else ("", path))


def add_link(output: Output, name: str, target: PackagePath) -> None:
    name = posixpath.normpath(name)
    make_directories(output.directory, posixpath.dirname(name))
    path, text = f"{output.directory}/{name}", link_text(name, target[1], target[0])
    if not os.path.lexists(path):
        os.symlink(text, path)
    elif os.path.realpath(path) != os.path.realpath(output.on_disk(target)):
        raise output.error(
            "collision",
            f"cannot link {name} to {target[1]}: the name is taken",
            "narrow [links], or list the old file under [seal] remove",
        )


def make_links_relative(output: Output) -> None:
    declared = output.derivation.seal.keep_links
    links = {name: text for name, text in output.links().items() if not is_listed(name, declared)}
    # Absolute ones first: until then, a path through one of them would lead to the host.
    for name in sorted(links, key=lambda name: not links[name].startswith("/")):
        if (text := _sealed_text(output, name, links[name])) != links[name]:
            os.unlink(f"{output.directory}/{name}")
            if text:
                os.symlink(text, f"{output.directory}/{name}")
    # An import's link may be meant for a package that depends on it.
    if output.imported:
        return
    for name in links:
        if not os.path.exists(f"{output.directory}/{name}"):
            raise _dangling(output, name, links[name])


def _sealed_text(output: Output, name: str, text: str) -> str:
    """Return a relative target for the built link `name` to `text`, or '' to remove the link.

    An imported package's link to a running system's files, such as /var, is removed.
    """
    own = sandbox_prefix(output.derivation.name)
    absolute = posixpath.normpath(posixpath.join(own, posixpath.dirname(name), text))
    target = output.locate(absolute)
    if target and not target[0]:
        if output.imported and not os.path.lexists(output.on_disk(target)):
            target = output.find(target[1]) or target
        climbs = text.split("/").count("..") > name.count("/")
        if not (target[0] or climbs or text.startswith("/")):
            return text
    if target is None and output.imported:
        return (path := merged_path(absolute)) and link_text(name, path)
    if target is None:
        raise _dangling(output, name, text)
    return link_text(name, target[1], target[0])


def _dangling(output: Output, name: str, text: str) -> Exception:
    if package := output.package_named_by(text):
        text = text.replace(sandbox_prefix(package), f"<{package}>")
    return output.error(
        "dangling-link",
        f"the link {name} -> {text} leads to nothing in the package or its requires",
        "remove it, add its target's package to requires, or list it under [seal] keep-links",
    )
