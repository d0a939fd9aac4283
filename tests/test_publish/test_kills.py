"""SIGKILL before each write, then a rerun."""

import itertools
import os
import re
import shutil

from store.base import disk
from store.base.detect_directory_kind import AREA_RECORD
from store.objects.published_area import read_area
from store.objects.store_path import list_paths
from tests.support.killing import killed_at, listing


def sweep(area, change):
    start = area.with_name("start")
    if area.exists():
        shutil.copytree(area, start, symlinks=True)
    before = listing(area)
    change()
    after, views = listing(area), views_of(area)
    after.pop(AREA_RECORD, None)
    known = before | after
    for step in itertools.count():
        disk.remove_tree(str(area))
        if start.exists():
            shutil.copytree(start, area, symlinks=True)
        if not killed_at(step, change, area):
            return step
        require_usable(area, known, [s.get("views/main") for s in (before, after)])
        change()
        found = listing(area)
        found.pop(AREA_RECORD, None)
        assert found == after and views_of(area) == views, step


def views_of(area):
    return area.exists() and read_area(area).views.keys()


def require_usable(area, known, links):
    found = listing(area)
    for top in (n for n in found if re.fullmatch(r"\.versions/[^/]+|el8[^/]+(/[^/]+){3}", n)):
        inside = [{n: v for n, v in s.items() if n.startswith(f"{top}/")} for s in (found, known)]
        assert inside[0] == inside[1]
    for path in list_paths(str(area)):
        assert all(used.path in found for used in path.manifest.references)
    assert found.get("views/main") in links
    assert "views/main" not in found or os.path.isfile(f"{area}/views/main/.store/cpu/bin/greet")


def test_a_first_publish(site, built, area):
    assert sweep(area, lambda: site.publish(area, built.old)) > 40


def test_switching_a_view(site, built, area):
    site.publish(area, built.old, view="main")
    assert sweep(area, lambda: site.publish(area, built.new, view="main")) > 40


def test_retiring(site, built, area):
    site.publish(area, built.old, view="main")
    assert sweep(area, lambda: site.retire(area, "main")) > 40
