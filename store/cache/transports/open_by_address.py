"""Open a binary cache as a directory, a web server or an S3 bucket, as its address says."""

import os
from urllib.parse import unquote

from derivations.errors import InputError
from derivations.url_parsing import parse_address
from store.base.path_arguments import typed_path
from store.cache.errors import CacheError, bad_address
from store.cache.transports.base_class_and_directory import Directory, Transport, Writable
from store.context import Context
from store.settings import Settings


def open_transport(url: str, settings: Settings, context: Context | None = None) -> Transport:
    """Return an object that reads the cache at a URL or directory, without connecting yet."""
    address = parse_address(url, "a cache", paths=True, scp=True)
    if address.scheme in ("", "scp") and not url.startswith(("file:", "http:", "https:", "s3:")):
        return Directory(os.path.abspath(typed_path(url, "the cache's address")))
    if address.scheme == "file" and address.host in ("", "localhost"):
        # A directory's name may hold ? and #.
        directory = unquote(url.partition("://")[2].removeprefix("localhost"))
        if directory.startswith("/") and "\0" not in directory:
            return Directory(os.path.abspath(directory))
    if address.scheme in ("http", "https"):
        from store.cache.transports.web import Web

        return Web(address, settings.certificates, context)
    if address.scheme == "s3":
        try:
            from store.cache.transports.s3 import Bucket
        except ImportError:
            problem = f"{str(address).rstrip('/')} needs the packages obstore and boto3"
            hint = "run `pip install '.[s3]'` in the directory from which you installed store"
            raise CacheError("no-s3", problem, hint) from None
        return Bucket(address, settings.certificates)
    raise bad_address(address)


def open_writable(url: str, settings: Settings) -> Writable:
    if not url:
        raise InputError(
            "no-cache",
            "there is no cache to push to",
            "give --to URL or set push-to in the settings",
        )
    transport = open_transport(url, settings)
    if not isinstance(transport, Writable):
        raise InputError(
            "read-only-cache",
            f"{transport.label} can only be read",
            "push to the directory or bucket that the web server serves, with file:// or s3://",
        )
    return transport
