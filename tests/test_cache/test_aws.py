"""What a bucket is asked with. The server is a stand-in for S3 that notes each request."""

import sys

import pytest
from botocore.utils import InstanceMetadataFetcher

from derivations.errors import InputError
from store.cache.errors import CacheError
from store.cache.transports.open_by_address import open_transport
from store.settings import Settings
from tests.support.cache_servers import S3_CREDENTIALS
from tests.support.routes import RoutedServer
from tests.support.servers import serving


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    """Has one object, and says 403 for all others, as S3 does to those who may not list."""
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    with serving(RoutedServer(lambda path, _: b"data" if "there" in path else 403)) as server:
        server.address = f"s3://builds?endpoint={server.url}"
        yield server


def sent(bucket, url):
    assert open_transport(url, Settings()).read("there", 10) == b"data"
    return bucket.requests[-1][1]


def test_the_hint_for_missing_packages_installs_from_the_source(monkeypatch):
    """On PyPI the name `store` is someone else's."""
    monkeypatch.setitem(sys.modules, "store.cache.transports.s3", None)
    with pytest.raises(CacheError, match="needs the packages obstore and boto3") as raised:
        open_transport("s3://builds", Settings())
    assert "pip install '.[s3]'" in raised.value.hint


def test_403_for_a_missing_key_is_a_miss_once_we_are_let_in(bucket):
    cache = open_transport(bucket.address, Settings())
    with pytest.raises(CacheError, match="cannot be used"):
        cache.read("absent", 10)
    assert cache.read("there", 10) == b"data"
    assert cache.read("absent", 10) is None
    with pytest.raises(CacheError, match="is missing from the cache"):
        cache.read_spans("absent", [(0, 1)])


def test_a_profile_brings_its_keys_and_region_and_no_other_token(bucket, monkeypatch, tmp_path):
    (tmp_path / "credentials").write_text("[site]\naws_access_key_id=a\naws_secret_access_key=b%")
    config = "[profile site]\nregion = eu-north-1\n"
    (tmp_path / "config").write_text(f"[default]\nregion = eu-west-3\n{config}")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "of-other-keys")
    headers = sent(bucket, f"{bucket.address}&profile=site")
    assert "Credential=a/" in headers["Authorization"]
    assert "/eu-north-1/s3/" in headers["Authorization"]
    assert "of-other-keys" not in str(headers)
    headers = sent(bucket, bucket.address)
    assert "/eu-west-3/s3/" in headers["Authorization"]
    assert headers["x-amz-security-token"] == "of-other-keys"
    assert "/moon/s3/" in sent(bucket, f"{bucket.address}&region=moon")["Authorization"]
    with pytest.raises(InputError, match="lost"):
        sent(bucket, f"{bucket.address}&profile=lost")


def test_the_addresss_endpoint_comes_before_the_variables(bucket, monkeypatch, closed):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", closed)
    sent(bucket, bucket.address)


def test_the_metadata_service_is_asked_only_on_request(bucket, monkeypatch):
    asked = []
    keys = {"access_key": "role", "secret_key": "b", "token": "c", "role_name": "d"}
    keys["expiry_time"] = "2999-01-01T00:00:00Z"
    monkeypatch.setattr(
        InstanceMetadataFetcher, "retrieve_iam_role_credentials", lambda _: asked.append(1) or keys
    )
    # If obstore sought credentials itself, it would ask here.
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", bucket.url)
    for name in S3_CREDENTIALS:
        monkeypatch.delenv(name)
    assert sent(bucket, bucket.address)["Authorization"] is None
    assert (asked, len(bucket.requests)) == ([], 1)
    assert "=role/" in sent(bucket, f"{bucket.address}&credentials=instance")["Authorization"]


@pytest.mark.parametrize("status", [301, 400])
def test_a_bucket_is_followed_to_its_region(bucket, status):
    def answer(path, headers):
        if "/eu-north-1/s3/" in (headers["Authorization"] or ""):
            return b"data"
        return status, {"x-amz-bucket-region": "eu-north-1"}

    bucket.answer = answer
    assert "/eu-north-1/s3/" in sent(bucket, bucket.address)["Authorization"]
