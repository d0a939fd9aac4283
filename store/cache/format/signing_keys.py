"""Generate and load the Ed25519 keys that sign a cache, as PEM files that OpenSSL also reads."""

import contextlib
import os
import sys
from collections.abc import Iterable
from functools import cache

from blake3 import blake3
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from derivations.errors import InputError
from derivations.recipes.read_toml_files import read_text
from derivations.url_parsing import Secret, refuse_key
from store.base import disk

SigningKey = Ed25519PrivateKey
# Public keys, by their ids.
Trusted = dict[str, Ed25519PublicKey]
_PUBLIC_START = "-----BEGIN PUBLIC KEY-----"


def key_id(key: Ed25519PublicKey) -> str:
    return blake3(key.public_bytes_raw()).hexdigest(length=16)


def secret_text(key: SigningKey) -> bytes:
    """Return the secret key in PEM form, exactly as its file holds it."""
    form, encryption = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.private_bytes(serialization.Encoding.PEM, form, encryption)


def generate_key(file: str) -> str:
    """Write a new key pair to `file` and `file.pub`, which must not exist. Return the key's id."""
    for name in (file, f"{file}.pub"):
        if os.path.lexists(name):
            raise InputError(
                "key-exists", f"{name} exists already", "name another file, or move that one away"
            )
    key, pem = Ed25519PrivateKey.generate(), serialization.Encoding.PEM
    public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    os.makedirs(os.path.dirname(file) or ".", exist_ok=True)
    # After an error, as on a full disk, half a pair would be in the way of the next attempt.
    with contextlib.ExitStack() as undo:
        for name, data, mode in ((file, secret_text(key), 0o600), (f"{file}.pub", public, 0o644)):
            with disk.opened(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode) as descriptor:
                undo.callback(os.unlink, name)
                disk.write_at(descriptor, data, 0)
                os.fsync(descriptor)
        undo.pop_all()
    return key_id(key.public_key())


def load_signing_key(file: str) -> SigningKey:
    """Load a secret key from a file, from `env:NAME` or from `-` (stdin). Raises InputError."""
    if not file:
        raise InputError(
            "no-key",
            "there is no key to sign with",
            "give --key FILE or set signing-key in the settings; `store keygen FILE` makes one",
        )
    text = _key_text(file).reveal()
    file = "stdin" if file == "-" else file
    try:
        key = serialization.load_pem_private_key(os.fsencode(text), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if isinstance(key, Ed25519PrivateKey):
        return key
    if _PUBLIC_START in text:
        raise InputError("bad-key", f"{file} is a public key", "sign with the file without .pub")
    raise InputError(
        "bad-key",
        f"{file} is not an unencrypted Ed25519 key in PEM form",
        "`store keygen FILE` makes one",
    )


def _key_text(file: str) -> Secret:
    refuse_key(file)
    if file == "-":
        return _stdin()
    if not file.startswith("env:"):
        return Secret(read_text(file))
    if not (text := os.environ.get(name := file.removeprefix("env:"))):
        raise InputError(
            "no-key", f"the variable {name} is empty", "put the secret key's text in it"
        )
    return Secret(text)


@cache
def _stdin() -> Secret:
    return Secret(os.fsdecode(sys.stdin.buffer.read(1 << 16)) if sys.stdin else "")


def load_trusted(files: Iterable[str]) -> Trusted:
    keys = [_public_key(file) for file in files]
    if not keys:
        raise InputError(
            "no-key",
            "no key is trusted, so nothing can be taken from a cache",
            "give --trust FILE.pub or set trusted-keys in the settings",
        )
    return {key_id(key): key for key in keys}


def _public_key(file: str) -> Ed25519PublicKey:
    refuse_key(file)
    text = read_text(file)
    if "PRIVATE KEY" in text:
        raise InputError("bad-key", f"{file} is a secret key", f"trust {file}.pub instead")
    try:
        key = serialization.load_pem_public_key(text.encode())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey) or text.count(_PUBLIC_START) != 1:
        raise InputError(
            "bad-key",
            f"{file} is not one Ed25519 public key in PEM form",
            "name each .pub file that `store keygen` wrote",
        )
    return key
