"""Parse URLs and git addresses, and keep their passwords and tokens out of messages and files."""

import re

import msgspec

from derivations.errors import InputError

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://(?:([^/?#]*)@)?([^/?#]*)([^?#]*)(?:\?([^#]*))?.*")
_HOST = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.~-]+)(?::([0-9]{1,5}))?")
_NOT_A_USER = re.compile(r"localhost|[0-9.]+|\[.*")
_SCP = re.compile(r"(?:([\w.~-]+)@)?([\w.-]+):([^@]+)")
# Archives file their packages by first letter, as in pool/main/t/tensorpipe.
_TOKEN_IN_PATH = re.compile(r"(?:^/t/[\w-]{8,}|/t/(?![tT])[\w-]{8,}|/t/[\w-]{32,})(?=/)")
_SECRET_PARAMETER = re.compile(r"(?i)(token|key|secret|pass|pwd|sig|auth|credential)[^=&]*=")
_ESCAPES = "in a login, write / ? # as %2F %3F %23; elsewhere, write @ as %40"


class Secret:
    """Secret text that prints as `***` and cannot be serialised. `reveal` returns the text."""

    def __init__(self, text: str = "") -> None:
        self._text = text

    def reveal(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return "***"

    def __bool__(self) -> bool:
        return bool(self._text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)


class Address(msgspec.Struct, frozen=True):
    """A parsed URL. Its `str` is safe to print or store: it has no login, query or token.

    The scheme is "" for a local path, and "scp" for git's `user@host:path`.
    """

    scheme: str
    host: str
    path: Secret
    query: Secret = Secret()
    # `USER:PASSWORD`, with its percent escapes.
    login: Secret = Secret()

    def __str__(self) -> str:
        path = self.path.reveal()
        if self.scheme == "scp":
            return f"ssh://{self.host}/{path.lstrip('/')}"
        if self.scheme in ("http", "https"):
            path = _TOKEN_IN_PATH.sub("/t/...", path)
        return f"{self.scheme}://{self.host}{path}" if self.scheme else path

    def reveal(self, login: bool = False) -> str:
        """Return the full address to send to a server. The login is in it only if `login`."""
        user = f"{self.login.reveal()}@" if login and self.login else ""
        if self.scheme == "scp":
            return f"{user}{self.host}:{self.path.reveal()}"
        start = f"{self.scheme}://{user}{self.host}" if self.scheme else ""
        return start + self.path.reveal() + (f"?{self.query.reveal()}" if self.query else "")

    def __truediv__(self, name: str) -> "Address":
        """Return this address with the already percent-encoded `name` appended to its path."""
        return msgspec.structs.replace(
            self, path=Secret(f"{self.path.reveal().rstrip('/')}/{name}")
        )

    def link(self, text: str) -> "Address":
        """Parse the absolute URL `text`, found on this page. On the same server, keep our login."""
        found = split_address(text)
        same_server = found.host == self.host and found.scheme in (self.scheme, "https")
        if same_server and not found.login:
            return msgspec.structs.replace(found, login=self.login)
        return found


def split_address(text: str) -> Address:
    """Split `text` into an `Address` without validating it. Use `parse_address` for user input."""
    if found := _URL.fullmatch(re.sub("^file:/(?!/)", "file:///", text)):
        scheme, login, host, path, query = found.groups("")
        return Address(scheme.lower(), host, Secret(path), Secret(query), Secret(login))
    if found := _SCP.fullmatch(text):
        return Address("scp", found[2], Secret(found[3]), login=Secret(found[1] or ""))
    return Address("", "", Secret(text))


def parse_address(text: str, where: str, paths: bool = False, scp: bool = False) -> Address:
    """Parse and validate an address. Raises InputError, which names `where` but hides `text`.

    `paths` allows a local path, and `scp` git's `user@host:path`.
    """

    def bad(problem: str, hint: str) -> InputError:
        return InputError("bad-address", f"{where}: the address {problem}", hint)

    if re.search(r"[\x00-\x1f\x7f]", text := text.strip()):
        raise bad("holds a control character", "write it on one line")
    address = split_address(text)
    if address.scheme == "file" or (address.scheme == "scp" and scp):
        if address.scheme == "file" and address.login:
            raise bad("gives a login for a local file", "write file:///absolute/path")
        return address
    if address.scheme in ("", "scp"):
        if paths and text and not re.search("[:@]", text.partition("/")[0]):
            return address
        hint = "; start a relative path with ./" if paths else ""
        raise bad("has no scheme", f"start it with one, such as https://{hint}")
    host = _HOST.fullmatch(address.host)
    if not host or not 0 < int(host[2] or 1) < 65536:
        raise bad("has no valid host and port", f"check them; {_ESCAPES}")
    # In `user:123/abc@host`, what seems a host and a port is the start of a login.
    doubtful = address.login or (
        not _NOT_A_USER.fullmatch(host[1]) and (host[2] or "." not in host[1])
    )
    if doubtful and "@" in text.partition(f"://{address.login.reveal()}")[2].lstrip("@"):
        raise bad("has an @ after its host, so its login is unclear", _ESCAPES)
    return address


def public_page(text: str) -> str:
    """Return a homepage's address without its login, and without a query that may be secret.

    Text that is no address stays as it is, or gives "" if it may hide a login.
    """
    try:
        address = parse_address(text, "homepage")
    except InputError:
        return "" if "@" in text else text
    query = address.query.reveal()
    query = f"?{query}" if query and not _SECRET_PARAMETER.search(query) else ""
    return f"{address}{query}{''.join(text.partition('#')[1:])}"


def without_logins(text: str) -> str:
    """Return the message `text` with the `user:password@` removed from each URL in it."""
    return re.sub(r"(?<=://)(?:[^/\s]*|[^/\s:]*:(?![0-9]+/)\S*)@", "", text)


def redacted(text: str) -> str:
    """Return another program's message without the logins, queries and tokens of its URLs."""
    text = re.sub(r"\?[^\s'\")]+", "", without_logins(text))
    return re.sub(r"/t/[\w-]{8,}/", "/t/.../", text)


def refuse_key(name: str) -> None:
    """Raise InputError if `name` is the text of a private key, given by mistake for a file name."""
    if any(mark in name for mark in ("PRIVATE KEY", "MC4CAQAwBQYDK2Vw", "LS0tLS1CRUdJTi")):
        raise InputError(
            "bad-key",
            "the text of a private key was given in place of a name",
            "give --key the key's file, env:NAME for a variable that holds it, or - for stdin",
        )
