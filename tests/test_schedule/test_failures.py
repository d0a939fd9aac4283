"""What the user is shown when a build fails, or is stopped."""

import re
import signal
import time
from pathlib import Path

import psutil
import pytest

from store.stage.build_log import find_cause

COUNTING = 'for n in $(seq 9); do echo "[$n/10] step"; sleep 0.3; done; touch $out/x'
NOISE = "seq -f 'checking error_%g.c for -Werror... no' 3000"
MAKEFILE = f"""\
all: before broken after
before after:
\t@{NOISE}
broken:
\tgcc main.c -o main
""".encode()


@pytest.mark.parametrize(
    ("script", "files", "tools", "cause"),
    [
        (
            "make -k",
            {"Makefile": MAKEFILE, "main.c": "int main(void) {\nreturn absent; }"},
            ["gcc", "make"],
            "main.c:2:8: error: ",
        ),
        (
            "make -k",
            {"Makefile": MAKEFILE, "main.c": "int gone(void); int main(void) { return gone(); }"},
            ["gcc", "make"],
            "undefined reference to `gone'",
        ),
        (
            "cmake -G Ninja -B build",
            {
                "CMakeLists.txt": """
                    cmake_minimum_required(VERSION 3.20)
                    project(p NONE)
                    foreach(n RANGE 6000)
                      message("looking for feature ${n}")
                      if(n EQUAL 3000)
                        message(SEND_ERROR "the frobnicator is missing")
                      endif()
                    endforeach()
                """
            },
            ["cmake", "ninja"],
            "the frobnicator is missing",
        ),
        (
            f"trap \"{NOISE}\" EXIT; {NOISE}; python3 -Sc 'import absent'",
            {},
            ["python3"],
            "ModuleNotFoundError: No module named 'absent'",
        ),
    ],
    ids=["compile", "link", "cmake", "python"],
)
def test_a_buried_cause_is_in_the_last_25_lines(store, script, files, tools, cause):
    store.recipe("buried", script, files=files, tools=tools)
    last = "\n".join(store("realise", "buried", "-j1", code=1).stderr.splitlines()[-25:])
    assert cause in last and "`store shell buried`" in last
    log = Path(last.partition("the whole log is ")[2].partition("\n")[0]).read_text().splitlines()
    place = next(number for number, line in enumerate(log) if cause in line)
    assert 2500 < place < len(log) - 2500


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (["probe.c:1:1: error: harmless", "FAILED: a.o", "a.c:2:1: error: real"], "a.c:2"),
        (
            ["p.c:1:1: error: x", "make: [M:2: p] Error 1 (ignored)", "sh: cc: command not found"],
            "sh",
        ),
        (["a.c:1:1: error: first", "a.c:2:1: error: follows"], "a.c:1"),
        (
            ["k.cu(7): error: no", "Traceback (most recent call last):", "  x", "RuntimeError"],
            "k.cu",
        ),
        (["\x1b[1ma.c:3:1: \x1b[31merror:\x1b[0m coloured \x07"], "a.c:3:1: error: coloured"),
        (["x" * 200_000, "ld.lld: error: undefined symbol: f"], "ld.lld"),
    ],
)
def test_the_first_real_error_is_told_from_the_others(tmp_path, log, cause):
    (tmp_path / "log").write_text("".join(f"{line}\n" for line in [*log, *["noise"] * 100]))
    _, found, lines = find_cause(str(tmp_path / "log"))
    assert found.startswith(cause) and found in lines
    assert len(lines) <= 21 and "\x1b" not in "".join(lines)


def test_keep_going_builds_all_that_it_can_and_sums_up(store):
    store.recipe("bad-one", "echo 'a.c:1:1: error: no good'; exit 1")
    store.recipe("worse-one", "exit 3")
    store.recipe("user-one", "true", requires=["bad-one"])
    store.recipe("top-one", "true", requires=["user-one", "worse-one"])
    store.recipe("fine-one", "sleep 1; touch $out/x")
    said = store("realise", "top-one", "fine-one", "--keep-going", "-j3", code=1).stderr
    summary = said[said.index("error: 2 failed, 2 skipped, 1 made") :]
    assert "failed: bad-one: a.c:1:1: error: no good" in summary
    assert "user-one" in summary.partition("skipped: ")[2]
    assert store.path("fine-one").exists() and not store.path("user-one").exists()


def test_ctrl_c_stops_every_child_and_loses_nothing_finished(store):
    store.recipe("done-one", "touch $out/x")
    store.recipe("stuck", "trap '' INT TERM; sleep 600 & sleep 601", requires=["done-one"])
    process = store.start("realise", "stuck")
    children = []
    while sum(child.info == "sleep" for child in children) < 2:
        assert process.poll() is None, process.communicate()
        time.sleep(0.1)
        children = psutil.Process(process.pid).children(recursive=True)
        for child in children:
            child.info = child.name() if child.is_running() else ""
    process.send_signal(signal.SIGINT)
    assert "interrupted" in process.communicate()[1] and process.returncode == 130
    assert not [child for child in children if child.info == "sleep" and child.is_running()]
    assert store.path("done-one").exists() and not store.path("stuck").exists()


def on_a_terminal(store, name, *flags):
    printed, shown = store.on_a_terminal("realise", name, *flags)
    assert printed == f"{store.path(name)}\n"
    return shown


def test_a_first_build_shows_the_time_left_that_its_recipe_declares(store):
    def declare(script):
        with open(store.recipe("long", script) / "recipe.toml", "a") as file:
            file.write('\ncpu-time = "7h"')

    store.recipe("long", COUNTING)
    path = store.path("long")
    declare(COUNTING)
    assert store.path("long") == path
    assert re.search(rb"/10\], about 3 h \d+ min left", on_a_terminal(store, "long", "-j2"))
    declare(f"{COUNTING}-again")
    shown = on_a_terminal(store, "long", "-j2")
    assert b" left" in shown and b" h " not in shown


def test_a_terminal_shows_progress_and_time_left_and_a_log_has_plain_lines(store):
    store.recipe("watched", COUNTING)
    shown = on_a_terminal(store, "watched")
    for part in (b"/10], about ", b" left", b"0 of 1 done", b"\x1b[?25h"):
        assert part in shown
    store.recipe("watched", "sleep 1; touch $out/x")
    assert "\x1b" not in store("realise", "watched").stderr
