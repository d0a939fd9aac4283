"""Unpack an image archive, as a container engine would."""

import json
import subprocess
import tarfile


def unpack_image(image, root):
    """Apply the layers with tar, and return the image's variables."""
    with tarfile.open(image) as archive:

        def blob(descriptor):
            return archive.extractfile(f"blobs/{descriptor['digest'].replace(':', '/')}")

        manifest = json.load(blob(json.load(archive.extractfile("index.json"))["manifests"][0]))
        root.mkdir()
        for layer in manifest["layers"]:
            subprocess.run(["tar", "-xzC", root], input=blob(layer).read(), check=True)
        variables = json.load(blob(manifest["config"]))["config"]["Env"]
    return dict(text.split("=", 1) for text in variables)
