"""The index loses no record, whatever happens to its file or to those who use it."""

import multiprocessing
import os
import random
import signal
import threading
import time

import pytest
from msgspec.structs import replace

from store import api
from store.errors import StoreError
from store.objects import build_database as module
from store.objects.build_database import Index
from tests.support.driver import opened, output_of

FORK = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def manifest(empty_store):
    empty_store.recipe("gathered")
    with empty_store.context() as context:
        return api.realise(context, api.Request(["gathered"]))[0].manifest


@pytest.fixture
def index(empty_store, manifest):
    return Index(str(empty_store.root))


def started(function, *arguments):
    (process := FORK.Process(target=function, args=arguments, daemon=True)).start()
    return process


def exit_code(process):
    process.join(120)
    return process.exitcode


def test_any_changed_byte_is_noticed(empty_store, index, manifest):
    chance = random.Random(1)
    for name in ["data.mdb"] * 100 + ["state.json"] * 5:
        index.rebuild()
        data = bytearray((file := empty_store.root / ".store/index" / name).read_bytes())
        data[chance.choice([at for at, byte in enumerate(data) if byte])] ^= 0x40
        file.unlink()
        file.write_bytes(data)
        assert index.built_with(manifest.build_key) == [manifest.path]
        assert index.last_build("el8_amd64_gcc13", "gathered") == manifest.provenance


def test_a_newer_index_is_refused_and_kept(empty_store, index, manifest):
    (state := empty_store.root / ".store/index/state.json").unlink()
    state.write_text('{"format":2}')
    with pytest.raises(StoreError, match="index format 2"):
        index.record(manifest)
    assert state.read_text() == '{"format":2}'


def test_two_processes_outgrow_the_map(empty_store, index, manifest, monkeypatch):
    monkeypatch.setattr(module, "_HEADROOM", 32 << 10)

    def write(first):
        for number in range(first, 600, 2):
            index.record(replace(manifest, id=f"{number:032}"))

    assert [exit_code(process) for process in [started(write, 0), started(write, 1)]] == [0, 0]
    assert (empty_store.root / ".store/index/data.mdb").stat().st_size > 4 * module._HEADROOM
    assert len(index.built_with(manifest.build_key)) == 601


def test_130_readers_are_killed(index, manifest):
    index.record(replace(manifest, id="0" * 32))
    for _ in range(130):
        reader = started(index._use, lambda transaction: os.kill(os.getpid(), signal.SIGKILL))
        assert exit_code(reader) == -signal.SIGKILL
    assert len(index.built_with(manifest.build_key)) == 2


def test_a_fork_while_the_index_is_open(index, manifest):
    inside = threading.Event()

    def linger(transaction):
        inside.set()
        time.sleep(0.3)

    (reader := threading.Thread(target=index._use, args=(linger,))).start()
    inside.wait()
    child = started(index.record, replace(manifest, id="1" * 32))
    reader.join()
    assert exit_code(child) == 0
    index.record(replace(manifest, id="2" * 32))
    assert len(index.built_with(manifest.build_key)) == 3


def test_a_file_system_without_writable_mappings_will_do(empty_store, compiled):
    empty_store.recipe("gathered")
    empty_store.env = {"LD_PRELOAD": compiled("mapping.c", "-DREFUSED=PROT_WRITE")}
    manifest = opened(empty_store.realise("gathered")).manifest
    assert Index(str(empty_store.root)).built_with(manifest.build_key) == [manifest.path]


def test_one_without_any_is_named_with_the_way_out(empty_store, compiled):
    empty_store.recipe("gathered")
    empty_store.env = {"LD_PRELOAD": compiled("mapping.c", "-DREFUSED=PROT_READ")}
    said = empty_store("realise", "gathered", code=1).stderr
    kind = output_of("/usr/bin/findmnt", "-no", "FSTYPE", "-T", empty_store.root).split()[-1]
    assert f"of the type {kind}" in said
    assert "set STORE_ROOT" in said
