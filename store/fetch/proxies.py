"""Check the proxy variables early, as libraries and git print a malformed one with its password."""

from derivations.url_parsing import parse_address


def check_proxies() -> None:
    """Raise InputError if http_proxy, https_proxy or all_proxy holds no valid address."""
    from urllib.request import getproxies

    for scheme, text in getproxies().items():
        if scheme in ("http", "https", "all"):
            parse_address(text if "://" in text else f"http://{text}", f"{scheme}_proxy")
