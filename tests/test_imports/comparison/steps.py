"""What a user does with a package and around it, as one shell script that any place can run."""

import re
import shlex

# The last three read variables that a stack's own Perl, file and Tcl need too.
HOST_PROGRAMS = r"""
    /usr/bin/git init -q repository; /usr/bin/git -C repository hash-object -w --stdin </dev/null
    /usr/bin/ssh -V 2>&1
    /usr/bin/python3 -c 'import json, ssl, sys, zlib; print(sys.prefix, ssl.OPENSSL_VERSION)'
    /usr/bin/man -w ls
    /usr/bin/perl -MPOSIX -e 'print floor(2.5), " $]\n"'
    echo %PDF-1.4 | /usr/bin/file - 2>&1
    echo 'puts [info library]' | /usr/bin/tclsh8.6
"""
# They must print what they do with no stack at all.
HOST_STEPS = ("host", "starts")
# What the project is built with. The manual says to start a deb13 program with store-exec.
TOOLS = ["gcc", "cmake", "make", "pkg-config"]
_START = "$(command -v store-exec || true) ./main"
_MARK = "=== step"


def steps_of(case):
    """Return the shell code of each step that the case has."""
    steps = {"job": case["job"], "host": HOST_PROGRAMS}
    if module := case.get("module"):
        replace = f"""mkdir own; echo 'print("own")' >own/{module}.py"""
        steps["variable"] = f"{replace}; PYTHONPATH=$PWD/own python3 -c 'import {module}'"
    else:
        steps["variable"] = case["variable"]
    if "starts" in case:
        steps["starts"] = _write("host", HOST_PROGRAMS) + case["starts"]
    if page := case.get("manual"):
        # The host may have a page of that name too, so the text must be this version's.
        steps["manual"] = f"""
            zcat -f "$(man -w {page})" | cksum
            man {page} | grep -A1 '^NAME' | tr -cs A-Za-z ' '
        """
    if "project" in case:
        steps |= _project_steps(case["project"])
    return steps


def _project_steps(project):
    module = project["pkg-config"]
    source = f"#include <stdio.h>\n#include <{project['header']}>\n"
    source = _write("main.c", f"{source}int main(void) {{ puts({project['text']}); }}")
    find = f"find_package(PkgConfig)\npkg_check_modules(IT REQUIRED IMPORTED_TARGET {module})"
    target = "PkgConfig::IT"
    if cmake := project.get("cmake"):
        find, target = f"find_package({cmake['package']} REQUIRED)", cmake["target"]
    lists = f"cmake_minimum_required(VERSION 3.21)\nproject(user C)\n{find}\n"
    lists += f"add_executable(main main.c)\ntarget_link_libraries(main {target})"
    flags = f"$(pkg-config --cflags --libs {module}) $LDFLAGS"
    return {
        "pkg-config": f"{source}gcc main.c -o main {flags}; {_START}",
        "cmake": f"{source}{_write('CMakeLists.txt', lists)}cmake . >&2; make >&2; {_START}",
    }


def _write(name, text):
    return f"printf '%s\\n' {shlex.quote(text)} >{name}\n"


def script_of(steps):
    """Return a script that runs each step in a directory of its own, also after one has failed."""
    lines = [
        f"echo; echo '{_MARK} {name}'; mkdir {name}; "
        f"(cd {name}; bash -ec {shlex.quote(code)}) 2>errors || {{ echo failed:; cat errors; }}"
        for name, code in steps.items()
    ]
    return "\n".join([*lines, f"echo; echo '{_MARK} end'"])


def outputs_in(text):
    """Return what each step printed, given what the script did."""
    _, *parts = re.split(rf"\n{_MARK} (\S+)\n", text)
    assert parts[-2:-1] == ["end"], f"the script did not run: {text}"
    return dict(zip(parts[:-2:2], parts[1:-2:2], strict=True))
