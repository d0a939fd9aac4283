"""An export as an OCI image archive, whose bytes depend on its store paths alone."""

import contextlib
import gzip
import hashlib
import itertools
import os
import re
import tarfile
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, BinaryIO, NamedTuple, cast

import msgspec

from store.base import disk
from store.context import Context, map_threads
from store.errors import refusal
from store.export.archive import write_tar
from store.objects.generated_trees import DIRECTORY, TreePlan, file_node, link_node, write_tree
from store.objects.path import StorePath, needed_by
from store.views.loader_cache import loader_cache
from store.views.system_files import ETC_FILES, FALLBACK_FILES

# Where the platform's shell and C library lie, apart from the export.
BASE_ROOT = "/opt/store-base"
# Container engines stack about 125 layers at most.
_MOST_PATH_LAYERS = 100
_LEVEL = 3
_MEDIA = "application/vnd.oci.image"
_MARK = "store.export.format"
_SHARED = ("tmp", "var/tmp")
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
    system = _system(image.base)

    def paths(group: Sequence[StorePath], root: str, directory: str) -> None:
        for path in group:
            put(path, f"{directory}{root}/{path.path}", root)

    def base(directory: str) -> None:
        paths(image.base, BASE_ROOT, directory)
        write_tree(directory, system)

    fills: list[tuple[str, Callable[[str], object]]] = [("base", base)]
    for group in _layers(image.closure):
        fills.append((" ".join(p.path for p in group), partial(paths, group, image.prefix)))
    fills.append(("view", lambda directory: write_tree(directory + image.prefix, image.view)))
    with context.store.scratch() as layout:
        os.makedirs(blobs := f"{layout}/blobs/sha256")
        pack = partial(_layer, context, blobs)
        layers = map_threads(context, pack, [fill for _, fill in fills], context.settings.jobs)
        config = _config(image, [own for _, own in layers], [title for title, _ in fills])
        manifest: Json = {
            "schemaVersion": 2,
            "mediaType": f"{_MEDIA}.manifest.v1+json",
            "config": _blob(blobs, "config", config),
            "layers": [descriptor for descriptor, _ in layers],
        }
        reference = _reference(image.goals[0])
        named = {"annotations": {"org.opencontainers.image.ref.name": reference}}
        descriptor = _blob(blobs, "manifest", manifest) | named
        index = {"schemaVersion": 2, "manifests": [descriptor], "annotations": {_MARK: "1"}}
        disk.write_new(f"{layout}/index.json", msgspec.json.encode(index))
        disk.write_new(f"{layout}/oci-layout", b'{"imageLayoutVersion":"1.0.0"}')
        disk.write_new(f"{layout}/manifest.json", _docker_manifest(manifest, reference))
        write_tar(layout, file)
    return str(descriptor["digest"])


def _docker_manifest(manifest: Json, reference: str) -> bytes:
    """Return the file that Docker's classic image store reads in place of the OCI index."""
    descriptors = (manifest["config"], *manifest["layers"])
    config, *layers = (f"blobs/{each['digest'].replace(':', '/')}" for each in descriptors)
    return msgspec.json.encode([{"Config": config, "RepoTags": [reference], "Layers": layers}])


def _layers(closure: Sequence[StorePath]) -> list[list[StorePath]]:
    """Return the store paths of each image layer. Each has its own, unless there are too many.

    Then the smallest share the last layer. Engines share unpacked layers only from the bottom up,
    so the largest path comes first, with what it needs.
    """
    by_size = sorted(closure, key=lambda path: (-path.manifest.size, path.path))
    own, rest = by_size[:_MOST_PATH_LAYERS], by_size[_MOST_PATH_LAYERS:]
    ordered: dict[str, StorePath] = {}
    for path in own:
        needed = needed_by(closure, [path.path]) - {path.path}
        ordered |= {other.path: other for other in own if other.path in needed}
        ordered[path.path] = path
    layers = [[path] for path in ordered.values()]
    return [*layers, rest] if rest else layers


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
        (*places.values(), *_SHARED, "dev", "home", "proc", "root", "sys"), DIRECTORY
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


class _Hashing:
    """A writable stream that hashes what is written, and passes it on to `stream`."""

    def __init__(self, stream: BinaryIO | gzip.GzipFile) -> None:
        self._stream = stream
        self.digest = hashlib.sha256()

    def write(self, data: bytes) -> int:
        self.digest.update(data)
        return self._stream.write(data)


def _layer(context: Context, blobs: str, fill: Callable[[str], object]) -> tuple[Json, str]:
    """Write an OCI layer of the files that `fill(directory)` makes into the directory `blobs`.

    Returns its descriptor, and its digest before compression.
    """
    with context.store.scratch() as scratch:
        os.mkdir(tree := f"{scratch}/tree")
        fill(tree)
        with open(file := f"{scratch}/layer", "xb") as stream:
            packed = _Hashing(stream)
            with gzip.GzipFile("", "wb", _LEVEL, cast(BinaryIO, packed), mtime=0) as compressor:
                write_tar(tree, cast(BinaryIO, plain := _Hashing(compressor)), _SHARED)
        size, digest = os.path.getsize(file), packed.digest.hexdigest()
        os.replace(file, f"{blobs}/{digest}")
    return _descriptor("layer.v1.tar+gzip", digest, size), f"sha256:{plain.digest.hexdigest()}"


def _blob(blobs: str, kind: str, document: Json) -> Json:
    digest = hashlib.sha256(data := msgspec.json.encode(document)).hexdigest()
    disk.write_new(f"{blobs}/{digest}", data)
    return _descriptor(f"{kind}.v1+json", digest, len(data))


def _descriptor(kind: str, digest: str, size: int) -> Json:
    return {"mediaType": f"{_MEDIA}.{kind}", "digest": f"sha256:{digest}", "size": size}


def _config(image: Image, layers: Sequence[str], titles: Sequence[str]) -> Json:
    variables = [f"PATH={image.prefix}/bin:/usr/bin:/usr/sbin", "LANG=C.UTF-8"]
    if "cuda" in image.backends:
        # NVIDIA's runtime mounts only the parts of the driver that an image asks for.
        variables.append("NVIDIA_DRIVER_CAPABILITIES=compute,utility")
    return {
        "created": "1980-01-01T00:00:00Z",
        "architecture": image.goals[0].platform.cpu.short_name,
        "os": "linux",
        "config": {"Env": variables, "Cmd": ["/bin/sh"]},
        "rootfs": {"type": "layers", "diff_ids": layers},
        "history": [{"created_by": f"store export: {title}"} for title in titles],
    }


def _reference(path: StorePath) -> str:
    """Return a container image's name for `path`, in the characters that registries allow."""
    words = path.name.lower(), path.manifest.derivation.version
    name, tag = (re.sub(r"[^A-Za-z0-9]{2,}|[+~]", "-", word).rstrip("-_.") for word in words)
    return f"localhost/{name}:{tag}"
