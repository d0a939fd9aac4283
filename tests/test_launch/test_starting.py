"""An exported program starts quickly, as it was called, and under the usual tools."""

import os
import re
import signal
import subprocess

import pytest

from tests.support.driver import output_of
from tests.support.exports import export_to
from tests.support.trees import tree_of

LIBRARY = """#include <stdlib.h>
int overflow(int size) {
    volatile char *bytes = malloc(size);
    bytes[size] = 1;
    return 0;
}
void hot(void) { for (volatile long n = 0; n < 100000000; n++); }
"""
PROGRAM = r"""#include <stdio.h>
#include <unistd.h>
int overflow(int);
void hot(void);
extern char **environ;
const char padding[300000] = {1};
int main(int argc, char **argv) {
    char file[5000] = "";
    if (argv[1] && *argv[1] == 'o') return overflow(8);
    if (argv[1] && *argv[1] == 'h') return hot(), 0;
    if (argv[1] && *argv[1] == 'e') return readlink("/proc/self/exe", file, 4096), !puts(file);
    for (char **word = argv; *word; word++) printf("%s\n", *word);
    for (char **word = environ; *word; word++) printf("%s\n", *word);
    return 0;
}
"""
SCRIPT = """#!/usr/bin/env python3
import sys
print(sys.executable.removeprefix(sys.prefix))
print(open("/proc/self/environ").read().replace("\\0", "\\n"))
"""
NAMED = """#!/bin/bash -u
[[ $0 == "$BASH_SOURCE" && $- == *u* ]] && echo "${0##*/}" $LINENO ${WORK_ROOT:+set}
"""
BUILD = """
mkdir $out/lib $out/bin; install script $out/bin; echo 'echo plain' >plain; install plain $out/bin
install named $out/bin; ln -s named $out/bin/renamed
gcc -g -shared -fPIC work.c -o $out/lib/libwork.so
gcc -g main.c -L$out/lib -lwork -o $out/bin/work
"""
HOST = {"PATH": "/usr/bin:/bin"}
ODD = {"BASH_FUNC_module%%": "() { echo 'it'; }", "a.b": "c", "IFS": "x", "PWD": "/stale"}


@pytest.fixture(
    scope="module",
    params=["el8_amd64_gcc13", pytest.param("deb13_amd64_gcc14", marks=pytest.mark.large)],
)
def top(request, module_store, tmp_path_factory):
    files = {"work.c": LIBRARY, "main.c": PROGRAM, "script": SCRIPT, "named": NAMED}
    toml = f'platform = "{request.param}"'
    module_store.recipe("work", BUILD, files=files, tools=["gcc"], requires=["python3"], toml=toml)
    return tree_of("export", module_store, "work", tmp_path_factory.mktemp("tree"))


def under(*command, code=0):
    done = subprocess.run(command, env=HOST, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == code, done.stdout.decode()
    return done.stdout.decode()


def not_ours(lines):
    ours = re.compile(r"\w*(PATH|_ROOT|_FILE|_DIR|DIRS?)=|STORE_|$")
    return sorted(line for line in lines if not ours.match(line))


@pytest.mark.parametrize("command", [["work"], ["python3", "-c", ""], ["script"], ["named"]])
def test_it_starts_in_three_exec_calls(top, command, tmp_path):
    program, *arguments = command
    trace = ["strace", "-f", "-e", "trace=execve", "-o", tmp_path / "calls"]
    under(*trace, top / "bin" / program, *arguments)
    calls = (tmp_path / "calls").read_text()
    assert calls.count("execve(") == 3, calls


@pytest.mark.parametrize("given", [{}, ODD])
def test_a_program_gets_its_name_arguments_and_environment_as_given(top, given):
    words = ["-any name", "", "a 'b' %s \\c"]
    said = subprocess.check_output(words, executable=top / "bin/work", env=given, text=True)
    lines = said.splitlines()
    assert lines[:3] == words
    assert not_ours(lines[3:]) == sorted(f"{name}={value}" for name, value in given.items())


@pytest.mark.parametrize("given", [{}, {"PWD": "/"}, {"a.b": "'c'", "PWD": "/stale"}])
def test_a_script_gets_its_environment_as_given(top, given):
    python, *lines = output_of(top / "bin/script", env=given, cwd="/").splitlines()
    assert python == "/bin/python3"
    # Where sh is bash, it adds these.
    added = re.compile("(SHLVL|_|PWD)=" if "bash" in os.path.realpath("/bin/sh") else "$^")
    wanted = sorted(f"{name}={value}" for name, value in given.items())
    assert [line for line in not_ours(lines) if line in wanted or not added.match(line)] == wanted


def test_a_script_starts_by_a_bare_name_and_with_no_first_line(top):
    bare = output_of("script", env={"PATH": ""}, cwd=top / "bin")
    assert bare.startswith("/bin/python3") and output_of(top / "bin/plain") == "plain"


@pytest.mark.parametrize("name", ["named", "renamed"])
def test_a_shell_script_sees_the_name_of_a_link_to_it_and_can_be_read(top, name, tmp_path):
    (tmp_path / "alias").symlink_to(top / "bin" / name)
    assert output_of(tmp_path / "alias") == "alias 2 set"
    assert output_of(top / "bin" / name) == f"{name} 2 set"
    assert output_of("bash", "-u", top / "bin" / name) == f"{name} 2"


def test_closed_files_and_an_ignored_sigchld_are_handed_on(top):
    def prepare():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        os.closerange(0, 2)

    code = """if True:
        import signal, sys
        assert sys.stdin is sys.stdout is None
        sys.exit(7 + (signal.getsignal(signal.SIGCHLD) != signal.SIG_IGN))
    """
    assert subprocess.call([top / "bin/python3", "-c", code], preexec_fn=prepare) == 7


def test_a_large_program_lies_in_the_merged_prefix(top):
    assert output_of(top / "bin/work", "exe") == f"{top}/.store/cpu/bin/work"


def test_gdb_stops_in_a_library_and_shows_its_lines(top):
    commands = ["set breakpoint pending on", "break overflow", "run", "backtrace"]
    gdb = ["gdb", "-nx", "-batch", *(f"-ex={command}" for command in commands)]
    said = under(*gdb, "--args", top / "bin/work", "overflow")
    assert re.search(r"#0 +overflow \(size=8\) at work.c:3", said), said
    if (script := top / ".store/cpu/.store/gdbinit").exists():
        said = under(gdb[0], "-x", script, *gdb[1:], "--args", top / "bin/work", "overflow")
    assert re.search(r"#1 .* main \(.*\) at main.c:9", said), said


@pytest.mark.large
def test_gdb_attaches_to_a_running_program(top):
    command = [top / "bin/python3", "-c", "print(flush=True); input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as python:
        python.stdout.readline()
        scripts = top.glob(".store/cpu/.store/gdbinit")
        options = [word for script in scripts for word in ("-x", script, "-ex=store-symbols")]
        said = under("gdb", "-nx", "-batch", *options, "-ex=backtrace", "-p", str(python.pid))
        python.communicate(b"\n")
    assert "Py_BytesMain" in said, said


def test_valgrind_finds_an_overflow(top):
    said = under("valgrind", "--error-exitcode=9", top / "bin/work", "overflow", code=9)
    assert re.search(r"Invalid write of size 1\n.* overflow \(work.c:4\)", said), said
    options = [f"--suppressions={file}" for file in top.glob(".store/cpu/.store/valgrind.supp")]
    under("valgrind", *options, "--error-exitcode=9", top / "bin/work", "exe")


@pytest.mark.large
def test_perf_names_the_hot_function(top, tmp_path):
    data = tmp_path / "perf.data"
    under("perf", "record", "-N", "-e", "cpu-clock", "-o", data, top / "bin/work", "hot")
    said = under("perf", "report", "-i", data, "--stdio", "-q", "--sort", "symbol")
    assert said.split()[2] == "hot", said


@pytest.mark.large
def test_valgrind_still_checks_when_the_stack_preloads_a_library(store, tmp_path):
    files = {"work.c": LIBRARY, "main.c": PROGRAM, "script": "", "named": ""}
    toml = 'environment.LD_PRELOAD = ["$prefix/lib/libwork.so"]'
    store.recipe("preloading", BUILD, files=files, tools=["gcc"], toml=toml)
    work = export_to(store, tmp_path / "tree", "preloading", link=True) / "bin/work"
    assert "Invalid write" in under("valgrind", "--error-exitcode=9", work, "overflow", code=9)


@pytest.mark.large
def test_each_rank_of_mpich_gets_its_variables_and_its_socket(top):
    code = "import os; os.fstat(int(os.getenv('PMI_FD'))); print(os.getenv('PMI_RANK'))"
    said = under("mpirun.mpich", "-n", "2", top / "bin/python3", "-c", code)
    assert sorted("".join(said.split())) == ["0", "1"]
