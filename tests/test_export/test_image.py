"""OCI images: read by skopeo, and run with nothing of the host."""

import json
import tarfile

import pytest

from derivations.errors import Error
from store import api
from store.base.disk import remove_tree
from tests.support.driver import output_of
from tests.support.images import unpack_image

SCRIPT = "mkdir $out/bin; printf '#!/bin/sh\\necho %s $(store-backend --name)' {0} >$out/bin/{0}"


def export(store, to, *names, **options):
    with store.context() as context:
        return api.export(context, api.Request(names), str(to), **options)


def inspected(image):
    return json.loads(output_of("skopeo", "inspect", f"oci-archive:{image}", env=None))


def test_an_image_runs_alone_and_shares_its_layers(store, tmp_path):
    store.recipe("image-lib", "echo $out >$out/site")
    for name in ("image-one", "image-two"):
        store.recipe(name, f"{SCRIPT.format(name)}; chmod +x $out/bin/*", requires=["image-lib"])
    image, root = tmp_path / "stack.oci.tar", tmp_path / "root"
    done = export(store, image, "image-one")
    first, variables = inspected(image), unpack_image(image, root)
    assert first["Digest"] == done.digest
    # Docker's classic image store reads manifest.json, and so does this transport of skopeo.
    copy, named = tmp_path / "copy", f"docker-archive:{image}:localhost/image-one:1.0"
    output_of("skopeo", "copy", "--insecure-policy", named, f"dir:{copy}", env=None)
    assert len(json.loads((copy / "manifest.json").read_text())["layers"]) == len(first["Layers"])
    run = ["bwrap", "--ro-bind", root, "/", "--dev", "/dev", "--proc", "/proc", "--clearenv"]
    run += [word for pair in variables.items() for word in ("--setenv", *pair)]
    assert output_of(*run, "sh", "-c", "image-one", env=None) == "image-one cpu"
    store("verify", root / "opt/store-export")
    remove_tree(str(root))
    # All but the program's own layer and the view's, and over the earlier image.
    export(store, image, "image-two")
    layers = zip(first["Layers"], inspected(image)["Layers"], strict=True)
    assert [one == two for one, two in layers] == [True, True, False, False]


def test_what_no_image_can_be_is_refused(empty_store, tmp_path):
    with tarfile.open(theirs := tmp_path / "theirs.oci.tar", "w") as archive:
        archive.add(__file__, "index.json")
    with pytest.raises(Error, match="a file which no export wrote"):
        export(empty_store, theirs, "make")
    with pytest.raises(Error, match="needs /usr for itself"):
        export(empty_store, tmp_path / "new.oci.tar", "make", prefix="/usr")


@pytest.mark.large
def test_podman_imports_torch_from_an_image_that_two_exports_agree_on(store, tmp_path):
    first, second = (export(store, tmp_path / f"{n}.oci.tar", "py3-torch") for n in "ab")
    assert first.digest == second.digest == inspected(first.location)["Digest"]
    podman = [
        "podman",
        "--root",
        tmp_path / "podman",
        "--storage-driver",
        "vfs",
        "--runtime",
        "runc",
    ]
    podman += ["--cgroup-manager", "cgroupfs", "--events-backend", "none"]
    run = ["run", "--rm", "--network", "none", "--ulimit", "nofile=1024", "--ulimit", "nproc=1024"]
    code = "import torch; print(torch.ones(3).sum().item())"
    image = f"oci-archive:{first.location}"
    try:
        assert output_of(*podman, *run, image, "python3", "-c", code, env=None) == "3.0"
    finally:
        output_of(*podman, "rmi", "--all", "--force", env=None)
