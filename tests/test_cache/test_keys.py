import os
from pathlib import Path

import pytest

from derivations.errors import InputError
from store.cache.format.signing_keys import generate_key, key_id, load_signing_key, load_trusted


def test_keygen_writes_a_pair_and_overwrites_nothing(empty_store, tmp_path):
    file = tmp_path / "new folder/my.key"
    id = empty_store.json("keygen", file)["id"]
    assert file.stat().st_mode & 0o777 == 0o600
    assert [key_id(load_signing_key(str(file)).public_key())] == [id]
    assert list(load_trusted([f"{file}.pub"])) == [id]
    before = file.read_bytes()
    assert "exists already" in empty_store("keygen", file, code=2).stderr
    assert file.read_bytes() == before


def test_a_lone_public_key_is_not_overwritten_either(key):
    os.unlink(key)
    with pytest.raises(InputError, match=r"\.pub exists"):
        generate_key(key)
    assert not os.path.exists(key)


def test_the_wrong_half_is_named_and_not_quoted(key):
    with pytest.raises(InputError, match="is a public key"):
        load_signing_key(f"{key}.pub")
    with pytest.raises(InputError, match="is a secret key") as caught:
        load_trusted([key])
    assert Path(key).read_text().splitlines()[1] not in str(caught.value.args)


@pytest.mark.parametrize("load", [load_signing_key, lambda file: load_trusted([file])])
@pytest.mark.parametrize("content", [None, b"", b"ssh-ed25519 AAAA", b"\xff\x00\x80"])
def test_what_is_no_key_is_named(tmp_path, load, content):
    if content is not None:
        (tmp_path / "odd").write_bytes(content)
    with pytest.raises(InputError, match="odd"):
        load(str(tmp_path / "odd"))
