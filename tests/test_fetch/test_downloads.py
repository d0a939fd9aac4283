"""Downloads from servers on loopback."""

import base64
import datetime
import hashlib
import ipaddress
import random
import ssl
import threading
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from derivations.url_parsing import split_address
from store.errors import StoreError
from store.fetch.downloads import downloads_for
from tests.support.archives import tar_of, zip_of
from tests.support.servers import WebServer, serving

DATA = random.Random(1).randbytes(200_000)
SHA256 = hashlib.sha256(DATA).hexdigest()


def get(store, *urls, **settings):
    with store.context(**settings) as context:
        urls = map(split_address, urls)
        return Path(downloads_for(context).get(SHA256, urls, "file", "the hint")).read_bytes()


def source(url, data, more=""):
    return f'[[source]]\nurl = "{url}"\nsha256 = "{hashlib.sha256(data).hexdigest()}"\n{more}\n'


def test_errors_are_retried_and_a_cut_download_is_resumed(empty_store, web):
    web.files["/f"], web.faults = DATA, [503, "cut", 500, "cut"]
    assert get(empty_store, f"{web.url}/f") == DATA
    ranges = [headers.get("Range") for _, headers in web.requests]
    assert ranges == [None, None, "bytes=100000-", "bytes=100000-", "bytes=150000-"]


def test_a_cached_file_is_used_unless_it_is_damaged(empty_store, web):
    web.files["/f"] = DATA
    get(empty_store, f"{web.url}/f")
    assert get(empty_store) == DATA
    (empty_store.cache / "downloads" / SHA256).write_text("damaged")
    (empty_store.cache / "downloads" / f"{SHA256}.partial").write_text("wrong start")
    assert get(empty_store, f"{web.url}/f") == DATA


def test_mirrors_are_tried_in_turn_and_the_settings_come_first(empty_store, web):
    web.files = {"/bad/f": b"other", "/good/f": DATA}
    mirrors = {f"{web.url}/upstream/": (f"{web.url}/empty/", f"{web.url}/bad/")}
    assert get(empty_store, f"{web.url}/upstream/f", f"{web.url}/good/f", mirrors=mirrors) == DATA
    assert [path for path, _ in web.requests] == ["/empty/f", "/bad/f", "/upstream/f", "/good/f"]


def test_credentials_are_sent_and_never_shown(empty_store, web):
    with pytest.raises(StoreError) as caught:
        get(empty_store, web.url.replace("//", "//me:s3cret@") + "/f?token=s3cret")
    assert web.requests[0][1]["Authorization"].split()[1] == base64.b64encode(b"me:s3cret").decode()
    assert caught.value.reason == "gone"
    assert "s3cret" not in caught.value.message


def test_the_users_proxy_is_used(empty_store, web, monkeypatch):
    web.files["/f"] = DATA
    monkeypatch.setenv("http_proxy", web.url)
    monkeypatch.setenv("no_proxy", "localhost")
    with serving(WebServer()) as origin:
        assert get(empty_store, f"{origin.url}/f") == DATA
    assert [path for path, _ in web.requests] == [f"{origin.url}/f"]


def test_the_users_certificates_are_used(empty_store, tmp_path, monkeypatch):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    (tmp_path / "site.pem").write_bytes(certificate.public_bytes(pem) + private)
    tls, server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), WebServer()
    tls.load_cert_chain(tmp_path / "site.pem")
    server.socket, server.files = tls.wrap_socket(server.socket, server_side=True), {"/f": DATA}
    with serving(server):
        url = server.url.replace("http", "https") + "/f"
        with pytest.raises(StoreError, match="CERTIFICATE_VERIFY_FAILED"):
            get(empty_store, url)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "site.pem"))
        assert get(empty_store, url) == DATA


def test_fetch_downloads_side_by_side(empty_store, web):
    everyone = threading.Barrier(3, timeout=60)

    class Waiting(dict):
        def get(self, path):
            everyone.wait()
            return path.encode()

    web.files = Waiting()
    sources = "".join(source(f"{web.url}/{name}", f"/{name}".encode()) for name in "abc")
    empty_store.recipe("three", "true", toml=f"bare = true\n{sources}")
    assert len(empty_store.json("fetch", "three")) == len(web.requests) == 3


def test_sources_lie_where_the_contract_says(store, web):
    web.files = {
        "/a-1.0.tar.xz": tar_of({"a-1.0/from-tar": ""}, "xz"),
        "/b.zip": zip_of({"one": "", "two": ""}),
        "/plain file": b"text",
        "/kept.tar": tar_of({"x": ""}),
    }
    toml = source(web.url + "/a-{version}.tar.xz", web.files["/a-1.0.tar.xz"])
    toml += source(f"{web.url}/b.zip", web.files["/b.zip"], 'into = "sub/b"')
    toml += source(f"{web.url}/plain%20file", b"text")
    toml += source(f"{web.url}/kept.tar", web.files["/kept.tar"], "unpack = false")
    store.recipe("laid-out", "find * -type f | sort >$out/files", toml=toml)
    listed = (store.realise("laid-out") / "files").read_text().splitlines()
    assert listed == ["from-tar", "kept.tar", "plain file", "sub/b/one", "sub/b/two"]


def test_a_local_mirror_that_cannot_be_read_gives_way_to_the_next(empty_store, tmp_path):
    (good := tmp_path / "good").write_bytes(b"data")
    urls = map(split_address, [f"{good.as_uri()}/below", tmp_path.as_uri(), good.as_uri()])
    with empty_store.context() as context:
        file = downloads_for(context).get(hashlib.sha256(b"data").hexdigest(), urls, "data", "")
    assert Path(file).read_bytes() == b"data"
