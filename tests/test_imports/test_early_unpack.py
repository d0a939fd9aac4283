"""The packages of a large import are unpacked while the recipes below it are made."""

import glob
import os
import random
import signal
import time

import pytest

from tests.test_imports.registries import add_conda, importing

LARGE = random.Random(0).randbytes(5 << 20).hex()


@pytest.fixture
def stack(mirrored, new_store, web):
    def make(below, files):
        add_conda(web, "large", "1.0", files)
        add_conda(web, "small", "1.0", {"share/small": "small"})
        mirrored.recipe("below", below)
        importing(mirrored, "above", "conda", ["large", "small"], ["below"])
        mirrored("lock", "above")
        return new_store("shell")

    return make


def test_it_lies_ready_before_its_turn_and_goes_when_the_command_is_stopped(stack):
    store = stack("sleep 600", {"share/large": LARGE})
    early = f"{store.root}/.store/work/*/*/*/share/large"
    process = store.start("realise", "above", "-j2")
    try:
        deadline = time.monotonic() + 120
        while not glob.glob(early):
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.05)
    finally:
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert not glob.glob(early)


@pytest.mark.parametrize("name", ["share/large", "share/small"])
def test_the_import_takes_what_lies_ready(stack, name):
    store = stack("sleep 3; touch $out/below", {"share/large": LARGE})
    early = f"{store.root}/.store/work/*/*/{'?' * 32}-*/{name}"
    with store.start("realise", "above", "-j2") as process:
        while not (found := glob.glob(early)):
            assert process.poll() is None
            time.sleep(0.02)
        # While it is open, no other file gets its inode.
        with open(found[0]) as file:
            process.communicate()
            assert os.path.samestat(os.fstat(file.fileno()), os.stat(store.path("above") / name))


def test_the_content_is_that_of_one_job(stack, new_store):
    store, alone = stack("sleep 1; touch $out/below", {"share/large": LARGE}), new_store("shell")
    assert (store.realise("above", "-j2") / "share/large").read_text() == LARGE
    alone.realise("above", "-j1")
    assert store.content("above") == alone.content("above")


def test_a_bad_one_fails_its_own_import(stack):
    store = stack("sleep 1; touch $out/below", {"share/large": LARGE, "../outside": ""})
    said = store("realise", "above", "-j2", code=1).stderr
    assert "large-1.0-0.conda" in said and "../outside" in said
    assert store.path("below").is_dir()
