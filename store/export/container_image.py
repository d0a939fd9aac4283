"""An export as an OCI image archive, whose bytes depend on its store paths alone."""

import contextlib
import hashlib
import itertools
import os
import re
import tarfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, BinaryIO, NamedTuple

import msgspec
from blake3 import blake3

from derivations.file_hashing import file_digest
from store.base import disk
from store.context import Context, map_threads
from store.errors import refusal
from store.export.image_layers import SHARED, Layer, LayerSource, make_layer
from store.export.reproducible_tar import files_in, node_of, tar_chunks
from store.objects.dependency_seen_by_build import key_of
from store.objects.generated_trees import DIRECTORY, Node, TreePlan, file_node, link_node, nested
from store.objects.local_store import Store
from store.objects.manifest import damaged, encode_manifest
from store.objects.relocate import Place, generated_files, with_relocated_twins
from store.objects.store_path import StorePath, needed_by
from store.views.etc_files import ETC_FILES, FALLBACK_FILES
from store.views.ld_so_cache import loader_cache

# Where the platform's shell and C library lie, apart from the export.
BASE_ROOT = "/opt/store-base"
# Container engines stack about 125 layers at most.
_MOST_PATH_LAYERS = 80
_SHARED_LAYERS = 12
_MOST_VIEW_LAYERS = 8
_LARGE_VIEW_PART = 1 << 20
_BLOBS = "blobs/sha256"
_MEDIA = "application/vnd.oci.image"
_MARK = "store.export.format"
_ETC = {
    "etc/passwd": b"root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n",
    "etc/group": b"root:x:0:\nnogroup:x:65534:\n",
    "etc/nsswitch.conf": b"passwd: files\ngroup: files\nhosts: files dns\n",
    "etc/hosts": b"127.0.0.1 localhost\n::1 localhost\n",
    "etc/ld.so.conf": b"include /etc/ld.so.conf.d/*.conf\n",
}
# What the C library, OpenSSL and programs that seek the GPU driver open by a fixed path.
_FROM_BASE = (
    *ETC_FILES,
    "usr/lib/ssl/cert.pem",
    "usr/lib64/gconv",
    "usr/sbin/ldconfig",
    "usr/share/zoneinfo",
)
# A prefix there would be hidden at run time, or clash with the base.
_TAKEN = re.compile(
    rf"/|/(usr|opt|var)|(/(usr/)?(bin|sbin|lib|lib64)|/(dev|etc|proc|sys|tmp)|{BASE_ROOT})(/.*)?"
)
# Writes a store path into a directory, as it is to lie below the given root.
PutPath = Callable[[StorePath, str, str], None]
Json = dict[str, Any]


class Image(NamedTuple):
    """What goes into a container image: the packages `closure`, merged by `view`, at `prefix`.

    `goals` are the packages that were asked for, and `base` are those that give a shell.
    """

    goals: Sequence[StorePath]
    closure: Sequence[StorePath]
    base: Sequence[StorePath]
    view: TreePlan
    prefix: str
    backends: Sequence[str]


def check_prefix(prefix: str) -> None:
    if _TAKEN.fullmatch(prefix):
        raise refusal(f"an image needs {prefix} for itself", "give a --prefix such as /opt/stack")


def is_image_archive(file: str) -> bool:
    """Whether `file` is an image archive that `store export` wrote."""
    errors = (tarfile.TarError, KeyError, msgspec.DecodeError)
    with contextlib.suppress(*errors), tarfile.open(file, "r:") as tar:
        if index := tar.extractfile("index.json"):
            return _MARK in msgspec.json.decode(index.read(1 << 20), type=_ImageIndex).annotations
    return False


class _ImageIndex(msgspec.Struct):
    annotations: dict[str, str] = {}


def write_image(context: Context, image: Image, put: PutPath, file: BinaryIO) -> str:
    """Write `image` to `file` as an OCI archive, and return its digest.

    `put` copies one store path. Raises InputError for what no image can hold.
    """
    for path in image.closure:
        for name in (name for name in path.tree if "/.wh." in f"/{name}"):
            problem = f"{path.name} holds {name}, which in an image would mean a deletion"
            raise refusal(problem, "remove it with [seal] remove, or export to a directory")
    sources = _layer_sources(context, image, put)
    with context.store.scratch() as scratch:
        layers = map_threads(
            context, partial(make_layer, context, scratch), sources, context.settings.jobs, "layers"
        )
        files = {f"{_BLOBS}/{layer.digest}": node_of(layer.file) for layer in layers}
        config = _config(image, layers, [source.title for source in sources])
        manifest: Json = {
            "schemaVersion": 2,
            "mediaType": f"{_MEDIA}.manifest.v1+json",
            "config": _add_blob(files, "config", config),
            "layers": [
                _descriptor("layer.v1.tar+gzip", layer.digest, os.path.getsize(layer.file))
                for layer in layers
            ],
        }
        reference = _reference(image.goals[0])
        named = {"annotations": {"org.opencontainers.image.ref.name": reference}}
        descriptor = _add_blob(files, "manifest", manifest) | named
        index = {"schemaVersion": 2, "manifests": [descriptor], "annotations": {_MARK: "1"}}
        files["index.json"] = file_node(msgspec.json.encode(index))
        files["oci-layout"] = file_node(b'{"imageLayoutVersion":"1.0.0"}')
        files["manifest.json"] = file_node(_docker_manifest(manifest, reference))
        file.writelines(tar_chunks(files))
    return str(descriptor["digest"])


def _layer_sources(context: Context, image: Image, put: PutPath) -> list[LayerSource]:
    """Return the image's layers from the bottom up: its base, its store paths, and its view."""
    store = context.store

    @cache
    def manifest_digest(path: StorePath) -> str:
        return blake3(encode_manifest(path.manifest)).hexdigest()

    def inputs(path: StorePath) -> object:
        used = store.references(path.manifest)
        generated = generated_files(path.location, path.manifest, path.tree, used, {})
        return [list(map(manifest_digest, [path, *used])), _plan_digest(generated)]

    def of_paths(title: str, group: Sequence[StorePath], root: str, more: TreePlan) -> LayerSource:
        def plan(directory: str) -> TreePlan:
            stored: TreePlan = {}
            for path in group:
                put(path, f"{directory}{root}/{path.path}", root)
                stored |= _stored_files(store, path, f"{root[1:]}/{path.path}")
            return files_in(directory, stored) | more

        key = key_of("paths", [root, list(map(inputs, group)), _plan_digest(more)])
        return LayerSource(title, key, plan)

    def of_view(title: str, part: TreePlan) -> LayerSource:
        part = with_relocated_twins(part, dict.fromkeys(image.closure, Place(image.prefix)))
        key = key_of("view", [image.prefix, _plan_digest(part)])
        return LayerSource(title, key, lambda directory: nested(image.prefix[1:], part))

    sources = [of_paths("base", image.base, BASE_ROOT, _system(image.base))]
    for group in _path_groups(image.closure):
        sources.append(of_paths(" ".join(p.path for p in group), group, image.prefix, {}))
    return sources + [of_view(title, part) for title, part in _view_parts(image).items()]


def _stored_files(store: Store, path: StorePath, top: str) -> TreePlan:
    """Plan those files of `path` below `top` that need no relocation, and check the others.

    A layer is kept, so damage that shows in no file's size or time must not get into one.
    """
    plan: TreePlan = {}
    for name, entry in path.tree.items():
        if entry.is_file and not entry.sites:
            plan[f"{top}/{name}"] = Node(entry, f"{path.location}/{name}")
        elif entry.sites and file_digest(store.pool.original(path, name)) != entry.value:
            raise damaged(f"{path.location}/{name}", "it was changed after it was stored")
    return plan


def _plan_digest(plan: TreePlan) -> str:
    rows = [(name, node.entry.kind, node.entry.value) for name, node in sorted(plan.items())]
    return blake3(os.fsencode("\0".join(map("\0".join, rows)))).hexdigest()


def _view_parts(image: Image) -> dict[str, TreePlan]:
    """Divide the view into layers, by title. Its copies of a large package's files get their own.

    Then a change to another package does not compress those again.
    """
    titles = {path.location: f"view of {path.path}" for path in image.closure}
    depths = {location.count("/") + 1 for location in titles}
    parts: dict[str, TreePlan] = defaultdict(dict)
    for name, node in image.view.items():
        if isinstance(node.content, str):
            for depth in depths:
                if title := titles.get("/".join(node.content.split("/")[:depth])):
                    parts[title][name] = node
    sizes = {title: sum(n.entry.size for n in part.values()) for title, part in parts.items()}
    large = sorted((t for t in sizes if sizes[t] >= _LARGE_VIEW_PART), key=lambda t: (-sizes[t], t))
    own = {title: parts[title] for title in large[:_MOST_VIEW_LAYERS]}
    taken = {name for part in own.values() for name in part}
    return own | {"view": {name: node for name, node in image.view.items() if name not in taken}}


def _docker_manifest(manifest: Json, reference: str) -> bytes:
    """Return the file that Docker's classic image store reads in place of the OCI index."""
    descriptors = (manifest["config"], *manifest["layers"])
    config, *layers = (f"blobs/{each['digest'].replace(':', '/')}" for each in descriptors)
    return msgspec.json.encode([{"Config": config, "RepoTags": [reference], "Layers": layers}])


def _path_groups(closure: Sequence[StorePath]) -> list[list[StorePath]]:
    """Return the store paths of each image layer. Each has its own, unless there are too many.

    Then the smallest share a few layers, chosen by their names, so that a new version changes one.
    Engines share unpacked layers only from the bottom up, so the largest path comes first, with
    what it needs.
    """
    by_size = sorted(closure, key=lambda path: (-path.manifest.size, path.path))
    own, rest = by_size[:_MOST_PATH_LAYERS], by_size[_MOST_PATH_LAYERS:]
    ordered: dict[str, StorePath] = {}
    for path in own:
        needed = needed_by(closure, [path.path]) - {path.path}
        ordered |= {other.path: other for other in own if other.path in needed}
        ordered[path.path] = path
    shared: list[list[StorePath]] = [[] for _ in range(_SHARED_LAYERS)]
    for path in sorted(rest, key=lambda path: path.path):
        shared[zlib.crc32(path.name.encode()) % _SHARED_LAYERS].append(path)
    return [[path] for path in ordered.values()] + [group for group in shared if group]


def _system(base: Sequence[StorePath]) -> TreePlan:
    """Plan the links to /bin/sh, the usual tools and the C library that an export needs."""
    platform = base[-1].platform if base else None
    if not platform or not any("bin/sh" in path.tree for path in base):
        raise refusal("an image needs a shell", "add one with bin/sh to the platform's base")
    # Real directories, since an engine mounts the GPU driver's files into them.
    places = {"bin": "usr/bin", "sbin": "usr/sbin", "lib/locale": "usr/lib/locale"}
    places[platform.lib64] = "usr/lib64"
    if platform.loader:
        directory = os.path.dirname(platform.loader)
        places[directory] = f"usr/{directory}"
    plan = dict.fromkeys(
        (*places.values(), *SHARED, "dev", "home", "proc", "root", "sys"), DIRECTORY
    )
    for path in base:
        for name in path.tree:
            directory, _, last = name.rpartition("/")
            link = link_node(f"{BASE_ROOT}/{path.path}/{name}")
            if directory in places and not last.startswith("."):
                plan[f"{places[directory]}/{last}"] = link
            elif f"/{name}" == platform.cpu.loader:
                plan[f"usr/{name}"] = link
            elif name == "lib/libgcc_s.so.1":
                # glibc opens it by name, to cancel a thread.
                plan[f"usr/lib64/{last}"] = link
    plan |= {name: link_node(f"usr/{name}") for name in ("bin", "lib", "lib64", "sbin")}
    return plan | _system_files(base)


def _system_files(base: Sequence[StorePath]) -> TreePlan:
    """Plan /etc, and the other files that programs expect of a system."""
    platform = base[-1].platform
    plan = {name: file_node(text) for name, text in _ETC.items()}
    plan |= {name: file_node(disk.read_bytes(file)) for name, file in FALLBACK_FILES.items()}
    # Up to 1.17, NVIDIA's container toolkit adds the driver only to a cache that exists.
    plan["etc/ld.so.cache"] = file_node(loader_cache([], platform.cpu.loader_cache_kind))
    plan["etc/ld.so.conf.d"] = DIRECTORY
    sysroot = os.path.dirname(platform.lib64)
    for place in _FROM_BASE:
        in_prefix = place.removeprefix("usr/")
        names = (f"{sysroot}/{place}", f"{sysroot}/{in_prefix}", in_prefix)
        for path, name in itertools.product(base, names):
            if name in path.tree:
                plan[place] = link_node(f"{BASE_ROOT}/{path.path}/{name}")
    return plan


def _add_blob(files: TreePlan, kind: str, document: Json) -> Json:
    digest = hashlib.sha256(data := msgspec.json.encode(document)).hexdigest()
    files[f"{_BLOBS}/{digest}"] = file_node(data)
    return _descriptor(f"{kind}.v1+json", digest, len(data))


def _descriptor(kind: str, digest: str, size: int) -> Json:
    return {"mediaType": f"{_MEDIA}.{kind}", "digest": f"sha256:{digest}", "size": size}


def _config(image: Image, layers: Sequence[Layer], titles: Sequence[str]) -> Json:
    variables = [f"PATH={image.prefix}/bin:/usr/bin:/usr/sbin", "LANG=C.UTF-8"]
    if "cuda" in image.backends:
        # NVIDIA's runtime mounts only the parts of the driver that an image asks for.
        variables.append("NVIDIA_DRIVER_CAPABILITIES=compute,utility")
    return {
        "created": "1980-01-01T00:00:00Z",
        "architecture": image.goals[0].platform.cpu.short_name,
        "os": "linux",
        "config": {"Env": variables, "Cmd": ["/bin/sh"]},
        "rootfs": {
            "type": "layers",
            "diff_ids": [f"sha256:{each.plain_digest}" for each in layers],
        },
        "history": [{"created_by": f"store export: {title}"} for title in titles],
    }


def _reference(path: StorePath) -> str:
    """Return a container image's name for `path`, in the characters that registries allow."""
    words = path.name.lower(), path.manifest.derivation.version
    name, tag = (re.sub(r"[^A-Za-z0-9]{2,}|[+~]", "-", word).rstrip("-_.") for word in words)
    return f"localhost/{name}:{tag}"
