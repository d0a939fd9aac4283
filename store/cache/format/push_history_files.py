"""Read and write a binary cache's log of which store paths were pushed under each name.

Each push is one signed object that never changes. The name's summary repeats them all, so that a
reader needs one request, and no listing.
"""

import re
import time
from collections import defaultdict
from collections.abc import Sequence

import msgspec
from blake3 import blake3

from store.cache.errors import CacheError, damaged, unless_damaged
from store.cache.format.push_history import History, Push
from store.cache.format.signed_records import (
    FORMAT,
    PushRecord,
    Signed,
    decode,
    encode_body,
    read_compressed,
    read_envelope,
    require_signature,
    write_compressed,
    write_signed,
)
from store.cache.format.signing_keys import SigningKey, Trusted, key_id
from store.cache.transports.base_class_and_directory import Transport, Writable
from store.objects.manifest import Record
from store.objects.store_path_syntax import is_store_path

NAME = r"[A-Za-z0-9][A-Za-z0-9_.+~-]{0,199}"
# The groups are the name, the push's id and the signer.
PUSH_OBJECT = re.compile(rf"history/({NAME})/([0-9a-f]{{32}})/([0-9a-f]{{32}})\.json")
# Also matches a summary. The group is the name.
HISTORY_OBJECT = re.compile(rf"history/({NAME})/.+")
_DAY = 86400 * 10**9
# By the object's name: its content, or why that cannot be had.
Envelopes = dict[str, Signed | CacheError]


class _Summary(Record, frozen=True):
    format: int
    objects: dict[str, Signed]


def summary_name(name: str) -> str:
    return f"history/{name}/summary.json.zst"


def read_summary(cache: Transport, name: str) -> Envelopes:
    """Return the signed pushes of the package `name`, from the one file that collects them all.

    Raises CacheError if it is damaged.
    """
    summary = read_compressed(cache, summary_name(name), _Summary)
    return {
        object_name: signed
        for object_name, signed in (summary.objects if summary else {}).items()
        if object_name.startswith(f"history/{name}/") and _has_its_id(object_name, signed)
    }


def read_envelopes(cache: Transport, name: str, listed: Sequence[str] | None = None) -> Envelopes:
    """Return all signed pushes of the package `name`, without verifying the signatures.

    `listed` saves listing the cache, if the caller has done that already.
    """
    if listed is None:
        if not (isinstance(cache, Writable) and cache.may_list()):
            return read_summary(cache, name)
        listed = list(cache.times(f"history/{name}"))
    found: Envelopes = {}
    with unless_damaged():
        found = read_summary(cache, name)
    for object_name in listed:
        if object_name not in found and PUSH_OBJECT.fullmatch(object_name):
            found[object_name] = _read_push(cache, object_name)
    return found


def history_of(
    cache: Transport, name: str, envelopes: Envelopes, keys: Trusted, earlier: Sequence[Push] = ()
) -> History:
    """Return the push history of `name` from its signed pushes, `envelopes`, verified by `keys`.

    `earlier` are its pushes from the cache's first format.
    """
    records: dict[str, PushRecord] = {}
    signers: dict[str, list[str]] = defaultdict(list)
    unreadable: dict[str, CacheError] = {}
    for object_name, signed in sorted(envelopes.items()):
        id, signer = object_name.removesuffix(".json").split("/")[2:]
        label = f"{cache.label}/{object_name}"
        try:
            if isinstance(signed, CacheError):
                raise signed
            records[id] = _checked_record(signed, label)
            if signer in keys:
                require_signature(signed, "history", f"{name}/{id}", signer, keys, label)
            signers[id].append(signer)
        except CacheError as error:
            if signer in keys:
                error.hint = f"it may be the last push of {name}: push {name} again, then delete it"
                unreadable[id] = error
    pushes = [
        Push(id, record, not keys.keys().isdisjoint(signers[id]), tuple(signers[id]))
        for id, record in records.items()
    ]
    sound = {push.id for push in pushes if push.trusted}
    unreadable = {id: error for id, error in unreadable.items() if id not in sound}
    return History(cache.label, name, pushes, earlier, unreadable)


def add_push(cache: Writable, name: str, wanted: PushRecord, key: SigningKey) -> None:
    """Sign the push `wanted`, and append it to the cache's history of the package `name`.

    Nothing is added if this key has made the same push within a day, and it is still the last.
    """
    signer, envelopes = key_id(key.public_key()), read_envelopes(cache, name)
    history = history_of(cache, name, envelopes, {signer: key.public_key()})
    # A push of any key is followed, and so is one that cannot be read.
    ids = {object_name.split("/")[2] for object_name in envelopes}
    ids -= {id for push in history.pushes for id in push.record.follows}
    record = msgspec.structs.replace(wanted, time=time.time_ns(), follows=tuple(sorted(ids)))
    if not (len(ids) == 1 and any(_repeats(push, record) for push in history.last())):
        write_signed(cache, f"{name}/{_id_of(encode_body(record))}", record, key)
    write_summary(cache, name)
    # A push that was killed had another id, so nothing else would write into its directory.
    cache.tidy(f"history/{name}")


def _repeats(last: Push, new: PushRecord) -> bool:
    as_last = msgspec.structs.replace(new, time=last.record.time, follows=last.record.follows)
    is_recent = abs(new.time - last.record.time) < _DAY
    return is_recent and new.follows == (last.id,) and as_last == last.record


def write_summary(cache: Writable, name: str) -> None:
    """Write the one file that collects all pushes of `name`. Repeat if another push adds one."""
    while True:
        found = read_envelopes(cache, name, list(cache.times(f"history/{name}")))
        sound = {n: signed for n, signed in sorted(found.items()) if isinstance(signed, Signed)}
        with unless_damaged():
            if read_summary(cache, name).keys() == sound.keys():
                return
        write_compressed(cache, summary_name(name), _Summary(FORMAT, sound))


def _read_push(cache: Transport, object_name: str) -> Signed | CacheError:
    label = f"{cache.label}/{object_name}"
    try:
        signed = read_envelope(cache, object_name)
    except CacheError as error:
        if error.is_about_whole_cache:
            raise
        return error
    if not signed:
        return damaged(label, "it is listed, and cannot be read")
    return signed if _has_its_id(object_name, signed) else damaged(label, "it was altered")


def _checked_record(signed: Signed, label: str) -> PushRecord:
    record = decode(signed.body, PushRecord, label)
    if not record.paths or not all(map(is_store_path, (*record.paths, *record.tools))):
        raise damaged(label, "it does not name store paths")
    return record


def _has_its_id(object_name: str, signed: Signed) -> bool:
    found = PUSH_OBJECT.fullmatch(object_name)
    return found is not None and found[2] == _id_of(bytes(signed.body))


def _id_of(body: bytes) -> str:
    return blake3(body).hexdigest(length=16)
