import os
import socket
from pathlib import Path

import pytest

from store.base.disk import remove_tree
from store.cache.format.signing_keys import generate_key
from tests.support.cache_servers import S3_CREDENTIALS, Relay, nginx, seaweedfs
from tests.support.caches import Site
from tests.support.driver import Driver
from tests.support.servers import serving


@pytest.fixture
def closed():
    """The address of a port that we hold, and that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch, closed):
    """Every S3 client has credentials and an endpoint, so none looks for either elsewhere."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    elsewhere = {"AWS_ENDPOINT_URL": closed, "AWS_EC2_METADATA_DISABLED": "true"}
    for name, value in (S3_CREDENTIALS | elsewhere).items():
        monkeypatch.setenv(name, value)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, f"127.0.0.1,{os.environ.get(name, '')}")


@pytest.fixture
def key(tmp_path):
    generate_key(file := str(tmp_path / "group.key"))
    return file


@pytest.fixture
def sites(tmp_path, key):
    """Makes machines that have nothing yet, sign with `key` and trust it."""
    made = []

    def make():
        folder = tmp_path / f"site-{len(made)}"
        made.append(Site(folder, key, (tmp_path / "cache").as_uri()))
        return made[-1]

    yield make
    for site in made:
        remove_tree(str(site.root))


@pytest.fixture
def here(sites):
    return sites()


@pytest.fixture
def there(sites):
    return sites()


@pytest.fixture
def folder(tmp_path):
    """The cache that sites use unless told otherwise."""
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def nginx_port(tmp_path_factory):
    with nginx(tmp_path_factory.mktemp("nginx"), tmp_path_factory.getbasetemp()) as port:
        yield port


@pytest.fixture
def http(nginx_port, folder, tmp_path_factory):
    """A relay to nginx, whose `url` serves `folder`."""
    with serving(Relay(nginx_port)) as relay:
        below = folder.relative_to(tmp_path_factory.getbasetemp())
        relay.url = f"http://127.0.0.1:{relay.port}/ranges/{below}"
        relay.to = folder.as_uri()
        yield relay


@pytest.fixture(scope="session")
def s3_port(shared_root, shared_cache, tmp_path_factory):
    folder = tmp_path_factory.mktemp("seaweedfs")
    recipes = Path(__file__).parent / "recipes"
    path = Driver(shared_root, shared_cache, folder).realise("seaweedfs", "--recipes", recipes)
    with seaweedfs(path / "bin/weed", folder) as port:
        yield port


@pytest.fixture
def s3(s3_port):
    """A relay to SeaweedFS, whose `url` is an empty cache."""
    with serving(Relay(s3_port)) as relay:
        endpoint = f"http://127.0.0.1:{relay.port}"
        relay.url = relay.to = f"s3://builds/{os.urandom(6).hex()}/a b?endpoint={endpoint}"
        yield relay


@pytest.fixture(params=["http", "s3"])
def server(request):
    return request.getfixturevalue(request.param)
