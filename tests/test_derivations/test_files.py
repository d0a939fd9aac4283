"""Mapping over files."""

import threading
import time

import pytest

from derivations.file_hashing import LARGE_FILE, SLOW_FILE_SECONDS, map_files


def test_results_keep_their_order_and_large_files_go_to_threads():
    sizes = [1, 3 * LARGE_FILE, 2, LARGE_FILE, 0]
    found = map_files(lambda size: (size, threading.get_ident()), sizes, int)
    assert [size for size, _ in found] == sizes
    assert [size for size, thread in found if thread == threading.get_ident()] == [1, 2, 0]


def test_small_files_go_to_threads_once_they_prove_slow():
    def wait(number):
        time.sleep(2 * SLOW_FILE_SECONDS)
        return number, threading.get_ident()

    numbers, threads = zip(*map_files(wait, range(200)), strict=True)
    assert numbers == tuple(range(200))
    assert threads[0] == threading.get_ident() != threads[-1]


@pytest.mark.parametrize("bad", [1, LARGE_FILE])
def test_an_error_reaches_the_caller_from_either_side(bad):
    with pytest.raises(ZeroDivisionError):
        map_files(lambda size: 1 / (size - bad), [1, LARGE_FILE], int)
