"""Read the digests that a provenance file claims, for an audit that lacks the files themselves."""

import codecs
from typing import Annotated

import msgspec

from derivations.errors import InputError
from store.audit.results import Copy

_MOST_BYTES = 64 << 20
_HINT = "name a file that `store provenance NAME` wrote, or a tree's directory, or a cache's URL"


class Claim(msgspec.Struct, frozen=True):
    copy: Copy
    # The contents that the build saw. Only the key covers those that the path does not link to.
    built_against: dict[str, str]
    build_key: str
    touched: bool


class _Part(msgspec.Struct, frozen=True, rename="camel"):
    pass


class _Digests(_Part, frozen=True):
    store_content: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")] | None = None


class _Resource(_Part, frozen=True):
    name: str
    digest: _Digests


class _Parameters(_Part, frozen=True):
    jobs: int
    weakened: tuple[str, ...]
    touched: bool
    build_key: str = ""


class _Definition(_Part, frozen=True):
    internal_parameters: _Parameters
    resolved_dependencies: list[_Resource]


class _Predicate(_Part, frozen=True):
    build_definition: _Definition


class _Statement(_Part, frozen=True):
    subject: list[_Resource]
    predicate: _Predicate


def read_claims(file: str) -> dict[str, Claim]:
    """Return what the provenance `file` claims of each relative store path. Raises InputError."""
    claims: dict[str, Claim] = {}
    for statement in _statements(file):
        definition = statement.predicate.build_definition
        made, seen = definition.internal_parameters, _contents(definition.resolved_dependencies)
        for path, content in _contents(statement.subject).items():
            copy = Copy(file, content, made.jobs, 0, made.weakened)
            claim = Claim(copy, seen, made.build_key, made.touched)
            if claims.setdefault(path, claim).copy.content != content:
                cause = f"{file} gives two contents for {path}"
                raise InputError("bad-provenance", cause, "keep one of the two statements")
    if not claims:
        raise InputError("bad-provenance", f"{file} gives no store path's content", _HINT)
    return claims


def _statements(file: str) -> list[_Statement]:
    try:
        with open(file, "rb") as stream:
            data = stream.read(_MOST_BYTES + 1)
        if len(data) > _MOST_BYTES:
            cause = f"it has more than {_MOST_BYTES >> 20} MiB"
        else:
            return msgspec.json.Decoder(_Statement).decode_lines(data.removeprefix(codecs.BOM_UTF8))
    except (OSError, msgspec.DecodeError, UnicodeError, RecursionError) as error:
        cause = str(error)
    raise InputError("bad-provenance", f"{file} can't be read as provenance: {cause}", _HINT)


def _contents(resources: list[_Resource]) -> dict[str, str]:
    return {r.name: r.digest.store_content for r in resources if r.digest.store_content}
