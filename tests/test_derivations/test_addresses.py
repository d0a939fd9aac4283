"""An address keeps its secrets out of every form that is shown."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from derivations.errors import InputError
from derivations.url_parsing import parse_address, public_page, without_logins


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://u:p w@a.test/t/tk-12345678/f?key=1", "https://a.test/t/.../f"),
        ("https://a.test/conda/t/ab-12345678/f", "https://a.test/conda/t/.../f"),
        ("https://u:p@w@a.test:8443/f", "https://a.test:8443/f"),
        ("https://a.test/source/t/tensorboard/f", "https://a.test/source/t/tensorboard/f"),
        ("https://a.test/@scope/a@1.0/f", "https://a.test/@scope/a@1.0/f"),
        ("http://[::1]:80/a@1", "http://[::1]:80/a@1"),
        ("git@a.test:group/b.git", "ssh://a.test/group/b.git"),
        ("file:///srv/a@b", "file:///srv/a@b"),
        ("/srv/a@b", "/srv/a@b"),
    ],
)
def test_an_address_is_shown_without_secrets_and_sent_whole(text, shown):
    address = parse_address(text, "url", paths=True, scp=True)
    assert (str(address), address.reveal(login=True)) == (shown, text)
    with pytest.raises(TypeError):
        msgspec.json.encode(address)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(
    st.sampled_from(["https://me:", "https://first.last:", "s3://me:", "ssh://me:", "me:"]),
    st.lists(st.sampled_from([*"/?#@:[] %", "12", "a.b", "MARK"]), max_size=5).map("".join),
    st.sampled_from(["@a.test/f", "@a.test:80/f", "@a.test:f"]),
)
def test_any_password_is_kept_apart_or_refused_unrepeated(start, password, end):
    try:
        address = parse_address(f"{start}{password}MARK{end}", "url", paths=True, scp=True)
        shown = f"{address} {address!r}"
    except InputError as error:
        shown = repr(error)
    assert "MARK" not in shown


def test_a_homepage_keeps_all_but_its_secrets():
    for text in ("https://a.test/git/?p=b.git#top", "a.test", "see the README"):
        assert public_page(text) == text
    assert public_page("https://me:pw@a.test/?private_token=1") == "https://a.test/"
    assert public_page("https://me:p/w@a.test/") == ""


def test_a_message_loses_only_logins():
    assert without_logins("no https://me:p/w@a.test/f here") == "no https://a.test/f here"
    assert without_logins(text := "http://a.test:80/names/b@1.0 is gone") == text
