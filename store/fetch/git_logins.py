"""Give git a login by way of its environment, so that no file or command line holds it."""

from collections.abc import Iterable
from urllib.parse import unquote

from derivations.addresses import Address

_WEB = ("http", "https")
_HELPER = """!f() {{ printf 'username=%s\\npassword=%s\\n' "${0}_USER" "${0}_PASSWORD"; }}; f"""


def remote(address: Address) -> str:
    """The address for the command line. ssh needs the user there, and takes no password."""
    if address.scheme in _WEB:
        return address.reveal()
    login = address.login.reveal()
    return address.reveal(login=True).replace(login, login.partition(":")[0], 1)


def login_settings(addresses: Iterable[Address]) -> tuple[list[str], dict[str, str]]:
    """git's settings, and the variables that they read. Of two for one server, the later wins."""
    settings: list[str] = []
    variables: dict[str, str] = {}
    for number, address in enumerate(a for a in addresses if a.login and a.scheme in _WEB):
        name, key = f"STORE_GIT_{number}", f"credential.{address.scheme}://{address.host}.helper"
        user, _, password = map(unquote, address.login.reveal().partition(":"))
        variables |= {f"{name}_USER": user, f"{name}_PASSWORD": password}
        # The empty value drops the user's own helpers, which would save the login.
        settings += [f"{key}=", f"{key}={_HELPER.format(name)}"]
    return settings, variables
