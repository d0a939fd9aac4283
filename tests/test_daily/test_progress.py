"""What a terminal shows while many packages are locked, downloaded and installed."""

import re
import time

from tests.support.routes import RoutedServer
from tests.support.servers import serving
from tests.test_imports.registries import add_wheel


def test_many_downloads_share_one_bar_and_leave_no_rows(store, project, web):
    names = [f"part{number}" for number in range(12)]
    for name in names:
        # An installer may warn of such a file, as in the wheels of `regex`.
        add_wheel(web, name, "1.0", {f"{name}/__pycache__/a.pyc": str(project)})

    store.recipe("pause", f"sleep 1; touch $out/{time.time_ns()}", requires=["python3"])
    store("realise", "python3")

    def slowly(path, _):
        time.sleep(0.7)
        return web.files.get(path, 404)

    with serving(RoutedServer(slowly)) as server:
        store.settings.write_text(f'registries.pypi = ["{server.url}"]')
        _, shown = store.on_a_terminal("install", "pause", *names)
    text = re.sub(r"\x1b\[[\d;?]*[A-Za-z]", "", shown.decode())
    assert re.search(r"solving +read \d+ of the 12 packages found so far", text)
    assert re.search(r"realise +\d+ of 14 done", text)
    assert "Warning" not in text
    # A frame is erased by moving up over it, so only what was never erased stays on the screen.
    lines_left = shown.count(b"\n") - shown.count(b"\x1b[1A")
    assert lines_left <= 2 * len(names) + 6
