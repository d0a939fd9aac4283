"""Check the proxy variables, whose values libraries and git quote when they are malformed."""

from urllib.request import getproxies

from derivations.addresses import parse_address


def check_proxies() -> None:
    """Raises an InputError that names a variable whose address cannot be parsed."""
    for scheme, text in getproxies().items():
        if scheme in ("http", "https", "all"):
            parse_address(text if "://" in text else f"http://{text}", f"{scheme}_proxy")
