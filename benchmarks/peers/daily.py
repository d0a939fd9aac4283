"""The commands that are typed all day: `store lock` beside uv's, and `store run` beside pixi's."""

import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from uv import find_uv_bin

from benchmarks.peers.bench import Bench, Row, quoted, store, time_of, times_of
from benchmarks.peers.tools import PIXI
from derivations.recipes.recipe import Import
from store.author.write_pin_tables import pin_tables

_EXAMPLE = Path(__file__).parents[2] / "examples/stack"
# Each is one of the requirements, and what it is changed to and from.
_EXAMPLE_CHANGE = "humanize==4.17.0", "humanize==4.16.0"
_LOOSE_CHANGE = "tenacity==9.1.2", "tenacity==9.0.0"
_LOOSE = ["jupyterlab", "pandas", "scikit-learn", "fastapi[standard]", "boto3", _LOOSE_CHANGE[0]]
_NO_NETWORK = "https_proxy=http://127.0.0.1:9 http_proxy=http://127.0.0.1:9 no_proxy="
_UV_PROJECT = """
[project]
name = "pins"
version = "1"
requires-python = "==3.12.*"
dependencies = {packages}
[tool.uv]
environments = ["sys_platform == 'linux' and platform_machine == 'x86_64'"]
exclude-dependencies = {held}
"""
_PIXI_PROJECT = """
[workspace]
channels = ["conda-forge"]
platforms = ["linux-64"]
[dependencies]
python = "3.12.*"
"""
_CELL = """
from transformers import pipeline

classify = pipeline(model="distilbert/distilbert-base-uncased-finetuned-sst-2-english")
print(classify("This works very well.")[0]["label"])
"""
_KERNEL = {
    "store": (
        "store init",
        "store install py3-torch transformers ipykernel",
        ".store-env/bin/python3 -m ipykernel install --user --name analysis",
        ".store-env/bin/jupyter run --kernel analysis",
    ),
    "pixi": (
        "pixi init",
        "pixi add pytorch-cpu transformers ipykernel",
        "pixi run python -m ipykernel install --user --name analysis",
        "pixi run jupyter run --kernel analysis",
    ),
}


def lock(bench: Bench) -> Iterator[Row]:
    """Both have locked the project before, and uv solves for our one platform only."""
    bench.once("python", store("ready/built", "export python3 --link --to ready/python"))
    example, loose = bench.folder / "ready/example", bench.folder / "ready/loose"
    shutil.copytree(_EXAMPLE, example, ignore=shutil.ignore_patterns("store.lock"))
    loose.mkdir()
    (loose / "store.toml").write_bytes(pin_tables(Import("pypi", tuple(_LOOSE)), {}))
    yield from _locks(bench, example, *_EXAMPLE_CHANGE)
    yield from _locks(bench, loose, *_LOOSE_CHANGE)


def _locks(bench: Bench, project: Path, one: str, other: str) -> Iterator[Row]:
    ours = store("ready/built", f"lock pins --project {quoted(project)}")
    locked = json.loads(Path(bench.run(ours)).read_text())
    packages = locked["request"]["packages"]
    held = [used["name"] for used in locked.get("held", ())]
    text = _UV_PROJECT.format(packages=json.dumps(packages), held=json.dumps(held))
    (project / "pyproject.toml").write_text(text)
    uv = f"{quoted(find_uv_bin())} lock --system-certs --project {quoted(project)}"
    uv += " --python $PWD/ready/python/bin/python3 --cache-dir ready/uv"
    bench.run(uv)
    job = f"`store lock`, {len(locked['packages'])} pins"

    times = bench.race({"store": f"{_NO_NETWORK} {ours}", "uv": uv}, 3 * bench.runs)
    cells = time_of(times["store"]), times_of(times), "", "0.3 s"
    yield Row(f"{job}, no change and no network", *cells, times["store"] <= 0.3)

    def swap(one: str, other: str) -> str:
        return f"sed -i 's/{one}/{other}/;t;s/{other}/{one}/'"

    in_table = (text.replace("==", ' = "==') for text in (one, other))
    commands = {
        "store": f"{swap(*in_table)} {quoted(project / 'store.toml')}; {ours}",
        "uv": f"{swap(one, other)} {quoted(project / 'pyproject.toml')}; {uv}",
    }
    times = bench.race(commands)
    ratio = times["store"] / times["uv"]
    cells = time_of(times["store"]), times_of(times), f"{ratio:.2f} times its time"
    yield Row(f"{job}, one change", *cells, "at most 1.5", ratio <= 1.5)


def rerun(bench: Bench) -> Iterator[Row]:
    for name, more in (("py3-torch", 'pytorch-cpu = "*"'), ("python3", "")):
        (project := bench.folder / f"ready/rerun-{name}").mkdir()
        (project / "store.toml").write_text(f'packages = ["{name}"]\n')
        (project / "pixi.toml").write_text(_PIXI_PROJECT + more)
        pixi = f"PIXI_CACHE_DIR=$PWD/pixi-cache {PIXI} run --tls-root-certs system"
        commands = {
            "store": store("ready/built", f"run --project {quoted(project)} -- true"),
            "pixi": f"{pixi} --manifest-path {quoted(project / 'pixi.toml')} true",
            "`python -c pass`": f"{quoted(sys.executable)} -c pass",
        }
        # The first run builds, and a later one is recorded.
        bench.race(commands, 3)
        times = bench.race(commands, 10 * bench.runs + 1)
        ratio = times["store"] / times["pixi"]
        cells = time_of(times["store"]), times_of(times), f"{ratio:.2f} times its time"
        yield Row(f"`store run -- true`, warm, with `{name}`", *cells, "at most 0.5", ratio <= 0.5)


def jupyter(bench: Bench) -> Iterator[Row]:
    """The first commands of the guide to Jupyter, once. pixi's cache holds unpacked packages."""
    (bench.folder / "ready/cell.py").write_text(_CELL)
    (warm := bench.folder / "ready/warm").mkdir()
    pins = pin_tables(Import("pypi", ("transformers", "ipykernel")), {})
    (warm / "store.toml").write_bytes(b'packages = ["py3-torch"]\n' + pins)
    for command in ("lock", "fetch"):
        bench.run(store("ready/built", f"{command} --project ready/warm"))

    def task(directory: str, tool: str) -> str:
        return (
            f"top=$PWD; mkdir {directory}; cd {directory}; export STORE_ROOT=$top/out/root "
            "JUPYTER_DATA_DIR=$PWD/jupyter IPYTHONDIR=$PWD/ipython PIXI_TLS_ROOT_CERTS=system "
            f"PIXI_CACHE_DIR=$top/pixi-cache PATH=$top/{Path(PIXI).parent}:$PATH; "
            f"{'; '.join(_KERNEL[tool])} $top/ready/cell.py | grep POSITIVE"
        )

    # This downloads the model too.
    bench.run(task("ready/pixi-warm", "pixi"))
    times = {tool: bench.processor_seconds(task(f"out/{tool}", tool)) for tool in _KERNEL}
    ours, theirs = (f"{len(_KERNEL[t])} commands, {times[t]:.1f} processor-seconds" for t in times)
    job, ratio = "A Jupyter kernel that runs a model", times["store"] / times["pixi"]
    cells = ours, f"pixi {theirs}", f"{ratio:.2f} times its time", "4 commands"
    yield Row(job, *cells, len(_KERNEL["store"]) <= 4)


JOBS = {"lock": lock, "rerun": rerun, "jupyter": jupyter}
