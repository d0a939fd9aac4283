"""Listings that are remembered show every change, however soon it follows."""

import os
import random
import shutil

from store.seal.directory_listing_cache import DirectoryListings


def test_a_used_listing_equals_a_fresh_one(tmp_path):
    used, choose = DirectoryListings(str(tmp_path)), random.Random(0).choice
    changes = [
        lambda directory, name: (directory / name).touch(),
        lambda directory, name: (directory / name).mkdir(),
        lambda directory, name: (directory / name).mkdir(),
        lambda directory, name: (directory / name).symlink_to("."),
        lambda directory, name: os.mkfifo(directory / name),
        lambda directory, name: directory != tmp_path and directory.rename(tmp_path / name),
        lambda directory, name: directory != tmp_path and shutil.rmtree(directory),
    ]
    for number in range(300):
        choose(changes)(tmp_path / choose(["", *used.names().directories]), str(number))
        assert used.names() == DirectoryListings(str(tmp_path)).names()
    walked = [
        os.path.relpath(f"{directory}/{name}", tmp_path)
        for directory, below, others in os.walk(tmp_path)
        for name in below + others
    ]
    assert all(used.names())
    assert sorted(name for names in used.names() for name in names) == sorted(walked)
