"""HTTPS works from an export that was moved and not relocated."""

import os
import ssl

import certifi
import pytest

from tests.support.driver import Driver, output_of, write_files
from tests.support.exports import export_to
from tests.support.servers import WebServer, serving

COUNT = "import ssl; print(len(ssl.create_default_context().get_ca_certs()))"
GET = "import sys, urllib.request as r; r.urlopen(sys.argv[1])"
RED_HAT, DEBIAN = "pki/tls/certs/ca-bundle.crt", "ssl/certs/ca-certificates.crt"
IMPORTS = {"el8_amd64_gcc13": "conda", "deb13_amd64_gcc14": "debian"}


@pytest.fixture(scope="module")
def moved(shared_root, shared_cache, tmp_path_factory):
    directory = tmp_path_factory.mktemp("certificates")
    store = Driver(shared_root, shared_cache, directory)
    return export_to(store, directory / "first", "python3", link=True).rename(directory / "a move")


@pytest.fixture(scope="module")
def server(moved, tmp_path_factory):
    """A server on loopback, with a `certificate` that it signed itself."""
    directory = tmp_path_factory.mktemp("server")
    write_files(directory, {"config": ""})
    request = "req -x509 -config config -newkey ed25519 -nodes -subj /CN=test -keyout key -out pem"
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:TRUE"]
    output_of(moved / "bin/openssl", *request.split(), *extensions, cwd=directory)
    tls, server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), WebServer()
    tls.load_cert_chain(directory / "pem", directory / "key")
    server.socket, server.files = tls.wrap_socket(server.socket, server_side=True), {"/": b"here"}
    server.certificate, server.url = directory / "pem", server.url.replace("http", "https") + "/"
    with serving(server):
        yield server


def keep_authorities(host, files):
    """Give the host these files below /etc, and no other authorities."""
    host.mounts += ["--tmpfs", "/etc", "--tmpfs", "/usr/lib/ssl"]
    for name, file in files.items():
        host.mounts += ["--ro-bind", file, f"/etc/{name}"]


def clients(tree, server):
    """Commands that each fetch a page, and their exit codes for a server that is not trusted."""
    connect = ["-verify_return_error", "-connect", f"127.0.0.1:{server.server_port}"]
    yield [tree / "bin/python3", "-c", GET, server.url], 1
    yield ["sh", "-c", '"$@" </dev/null', "sh", tree / "bin/openssl", "s_client", *connect], 1
    if (tree / "bin/curl").exists():
        yield [tree / "bin/curl", server.url], 60


def check_trust(host, tree, server, bundle):
    keep_authorities(host, {bundle: server.certificate})
    other = certifi.where()
    for command, refused in clients(tree, server):
        host.run(*command)
        assert "certificate" in host.run(*command, code=refused, SSL_CERT_FILE=other).stderr
    keep_authorities(host, {bundle: other})
    for command, refused in clients(tree, server):
        host.run(*command, code=refused)
        host.run(*command, SSL_CERT_FILE=server.certificate)


@pytest.mark.parametrize("bundle", [RED_HAT, DEBIAN])
def test_the_hosts_authorities_are_trusted_and_the_users_own_win(host, moved, server, bundle):
    check_trust(host, moved, server, bundle)


def test_on_a_host_with_no_authorities_the_closures_are_trusted(host, moved):
    keep_authorities(host, {})
    own = (moved / "ssl/cacert.pem").read_text().count("BEGIN CERTIFICATE")
    assert int(host(moved / "bin/python3", "-c", COUNT)) == own > 100
    host(moved / "bin/openssl", "verify", moved / "ssl/cacert.pem")
    host(moved / "bin/python3", "-m", "venv", "--without-pip", "venv")
    assert int(host("venv/bin/python", "-c", COUNT)) == own


def test_loading_the_tree_leaves_the_hosts_programs_their_authorities(host, moved):
    variables = host("sh", "-c", '. "$0"; /usr/bin/env', moved / "init.sh")
    assert "PYTHON3_ROOT" in variables and "SSL_CERT" not in variables
    child = "import os; os.system('echo $SSL_CERT_FILE')"
    assert os.path.samefile(host(moved / "bin/python3", "-c", child), f"/etc/{DEBIAN}")


@pytest.mark.large
@pytest.mark.parametrize("platform", IMPORTS)
def test_curl_on_a_host_that_keeps_authorities_as_red_hat_does(
    store, host, server, tmp_path, platform
):
    toml = f'template = "{IMPORTS[platform]}"\nimport.packages = ["curl", "openssl"]'
    store.recipe("https-tools", toml=toml, requires=["python3"])
    store("lock", "https-tools")
    tree = export_to(store, tmp_path / "first", "https-tools", link=True).rename(tmp_path / "moved")
    assert (tree / "bin/curl").exists()
    check_trust(host, tree, server, RED_HAT)
    red_hat = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/etc", "--tmpfs", "/usr/lib/ssl"]
    red_hat += ["--ro-bind", certifi.where(), f"/etc/{RED_HAT}"]
    red_hat += ["--unsetenv", "SSL_CERT_FILE"]
    assert int(store("run", "https-tools", "--", *red_hat, "python3", "-c", COUNT).stdout) > 100
