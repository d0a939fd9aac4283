"""Find an S3 bucket's endpoint, region and credentials with AWS's own library."""

import os
import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qsl

import botocore.session
from botocore.configprovider import ConfiguredEndpointProvider
from botocore.exceptions import BotoCoreError, ClientError, ProfileNotFound
from obstore.auth.boto3 import Boto3CredentialProvider

from derivations.errors import InputError
from derivations.url_parsing import Address, parse_address, redacted
from store.cache.errors import bad_address, down
from store.fetch.http import Client, NetworkError

_PARAMETERS = {"credentials", "endpoint", "profile", "region"}
# botocore renews credentials at least ten minutes before they end.
_KEPT_FOR = timedelta(minutes=9)


def bucket_config(address: Address) -> tuple[Any, Boto3CredentialProvider | None]:
    """Return obstore's configuration for an s3:// address, and its credential provider or None.

    Raises InputError for a bad address or bad AWS settings, and CacheError if getting keys fails.
    """
    given = dict(parse_qsl(address.query.reveal()))
    if address.login or ":" in address.host:
        raise bad_address(address, "s3:// is followed by a bucket; a server goes after ?endpoint=")
    if given.keys() - _PARAMETERS or given.get("credentials", "instance") != "instance":
        raise bad_address(address, "it may give endpoint, region, profile and credentials=instance")
    session = botocore.session.Session(profile=given.get("profile"))
    try:
        endpoints = ConfiguredEndpointProvider(
            session.full_config, session.get_scoped_config(), "s3"
        )
        endpoint = given.get("endpoint") or endpoints.provide() or os.environ.get("AWS_ENDPOINT")
        region = given.get("region") or os.environ.get("AWS_REGION")
        region = region or session.get_config_variable("region")
    except BotoCoreError as error:
        reason = "no-profile" if isinstance(error, ProfileNotFound) else "syntax"
        raise InputError(reason, str(error), "fix it in AWS's config or credentials file") from None
    config: dict[str, Any] = {"bucket": address.host} | ({"region": region} if region else {})
    if endpoint:
        where = f"the endpoint of {address}"
        server = parse_address(endpoint if "://" in endpoint else f"https://{endpoint}", where)
        if server.login:
            hint = "put the keys in a profile, or in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            raise InputError("bad-address", f"{where} has a login, which S3 does not take", hint)
        # obstore reads the variable of the second name itself, and puts it first.
        config["endpoint"] = config["aws_endpoint_url_s3"] = server.reveal()
    provider = _credentials(session, address, "credentials" in given)
    if not provider and "profile" in given:
        raise InputError("no-profile", f"the profile {given['profile']} has no keys", "add them")
    # Left with neither, obstore would ask a cloud's metadata service itself.
    return config | ({} if provider else {"skip_signature": True}), provider


def bucket_region(config: Mapping[str, str], certificates: str) -> str:
    """Ask S3, without credentials, for the bucket's region. Return "" if it gives none."""
    endpoint = config.get("endpoint") or "https://s3.amazonaws.com"
    address = parse_address(endpoint.rstrip("/"), "the bucket's endpoint") / config["bucket"]
    try:
        region = Client(certificates).get(
            address, lambda reply, _: reply.headers.get("x-amz-bucket-region", "")
        )
    except NetworkError:
        return ""
    return region if re.fullmatch("[a-z0-9-]+", region) else ""


def _credentials(session: Any, address: Address, instance: bool) -> Boto3CredentialProvider | None:
    try:
        if not instance:
            # Outside a cloud, each command would wait for the metadata service to time out.
            session.get_component("credential_provider").remove("iam-role")
        if session.get_credentials():
            provider = Boto3CredentialProvider(session, ttl=_KEPT_FOR)
            # Roles and single sign-on fail only when they are first used.
            provider()
            return provider
        cause = "the metadata service gave no credentials" if instance else ""
    except (BotoCoreError, ClientError, OSError, ValueError) as error:
        cause = redacted(str(error))
    if cause:
        raise down(str(address), cause, "check your AWS settings, as with `aws s3 ls`")
    return None
