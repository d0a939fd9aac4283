"""Read and alter the body of a store path's signed record, as docs/caches.md describes it."""

import base64
import json

import zstandard


def read_body(file):
    return zstandard.decompress(base64.b64decode(json.loads(file.read_text())["body"]))


def write_body(file, body):
    text = base64.b64encode(zstandard.compress(body)).decode()
    file.write_text(json.dumps(json.loads(file.read_text()) | {"body": text}))
