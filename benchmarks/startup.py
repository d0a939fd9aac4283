"""Time the start of an exported program and Python script, beside the same in a conda environment.

Run it as `python -m benchmarks.startup`, with micromamba on PATH. The runs alternate between the
two, and each counts its user and system time, which other work on the machine disturbs least.
It exits with 1 if the export's median is over 3 ms above conda's.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

LIMIT_MS = 3
RECIPE = """
name = "startup"
version = "1"
requires = ["python3"]
build.script = '''
mkdir $out/bin; echo '#!/usr/bin/env python3' >$out/bin/script; chmod +x $out/bin/script
'''
"""
# `python3 -V` ends before Python sets itself up, so it stands for a small program.
COMMANDS = {"program": ["python3", "-V"], "Python": ["python3", "-c", ""], "script": ["script"]}


def make_trees(directory: Path) -> tuple[Path, Path]:
    """Return an export and a conda environment that have the same Python, and the script."""
    export, conda = directory / "export", directory / "conda"
    (directory / "startup.toml").write_text(RECIPE)
    store = [sys.executable, "-m", "cli", "export", "startup", "--recipes", str(directory)]
    subprocess.run([*store, "--to", export], check=True, stdout=sys.stderr)
    version = subprocess.check_output([export / "bin/python3", "-V"], text=True).split()[1]
    create = ["micromamba", "create", "-qy", "-c", "conda-forge", f"python={version}"]
    subprocess.run([*create, "-p", conda], check=True, stdout=sys.stderr)
    (conda / "bin/script").write_text(f"#!{conda}/bin/python3\n")
    (conda / "bin/script").chmod(0o755)
    return export, conda


def milliseconds(top: Path, command: list[str]) -> float:
    """Return the processor time of one run, its children included."""
    program = f"{top}/bin/{command[0]}"
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    pid = os.posix_spawn(program, [program, *command[1:]], os.environ, file_actions=quiet)
    _, status, usage = os.wait4(pid, 0)
    if status:
        sys.exit(f"{program} failed")
    return 1000 * (usage.ru_utime + usage.ru_stime)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    args = parser.parse_args()
    excesses = []
    with tempfile.TemporaryDirectory() as directory:
        trees = make_trees(Path(directory))
        for name in args.only:
            command = COMMANDS[name]
            runs = [[milliseconds(top, command) for top in trees] for _ in range(args.runs)]
            ours, theirs = map(statistics.median, zip(*runs, strict=True))
            excesses.append(ours - theirs)
            print(f"{name}: {ours:.1f} ms against conda's {theirs:.1f} ms, {ours - theirs:+.1f} ms")
    sys.exit(max(excesses) > LIMIT_MS)


if __name__ == "__main__":
    main()
