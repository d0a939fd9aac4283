"""The jobs on imports: conda's torch, the CUDA torch's wheels, and ROCm."""

import shutil
import sys
from collections.abc import Iterator

from benchmarks.peers.bench import Bench, Row, quoted, store, time_of, times_of
from benchmarks.peers.tools import MICROMAMBA
from derivations.derivation import Step
from store import api
from store.base import disk
from store.fetch.downloads import downloads_for
from store.realise.resolve_names import all_steps
from store.settings import Settings, load_settings

_UNCHECKED = (
    "import sys, cli, store.build.make_store_path as make; make.run_check = lambda *_: None; "
    "sys.exit(cli.main())"
)
_TRITON = ("py3-triton", "py3-triton-rocm")


def conda(bench: Bench) -> Iterator[Row]:
    """Both start from the same archives and from nothing unpacked, and both compile bytecode."""
    create = _create_environment(bench, "out")
    times = bench.race(
        {
            "store": store("out/store", "realise py3-torch"),
            "micromamba": create,
            "micromamba and `sync`": f"{create}; sync -f out",
        }
    )
    yield _against("`realise py3-torch`, downloads cached", times, "micromamba", 1)


def run(bench: Bench) -> Iterator[Row]:
    bench.once("py3-torch", store("ready/built", "realise py3-torch"))
    bench.once("environment", _create_environment(bench, "ready"))
    commands = {
        "store": store("ready/built", "run py3-torch -- python3 -c 'import torch'"),
        "conda's": "ready/prefix/bin/python3 -c 'import torch'",
    }
    bench.race(commands, 1)
    times = bench.race(commands, 10 * bench.runs + 1)
    yield _against("`store run`, to import torch", times, "conda's", 1.1)


def wheels(bench: Bench) -> Iterator[Row]:
    """What is not from PyPI, such as Python, is there already for both."""
    steps = _steps(bench, "py3-torch-cuda")
    from_pypi = [step for step in steps if step.pins and step.pins[0].file.endswith(".whl")]
    others = " ".join(f"{s.name}@{s.derivation.version}" for s in steps if _is_conda(s))
    _link_files(bench, from_pypi, "wheels")
    bench.run(store("ready/below", f"realise {others} torch-self-test"))
    bench.once("python", store("ready/below", "export python3 --link --to ready/python"))
    uv = f"{quoted(sys.executable)} -m uv pip install --compile-bytecode --no-config --no-deps"
    uv += " --no-index --python ready/python/bin/python3 --cache-dir out/uv --target out/prefix"
    uv += " ready/wheels/*.whl"
    commands = {
        "store": store("out/store", "realise py3-torch-cuda --reference ready/below"),
        "uv": uv,
        "uv and `sync`": f"{uv}; sync -f out",
    }
    times = bench.race(commands, before=lambda: bench.warm("ready/wheels"))
    yield _against("The CUDA torch's wheels, downloads cached", times, "uv", 1.2)


def rocm(bench: Bench) -> Iterator[Row]:
    _link_files(bench, _steps(bench, "rocm"), "debs")
    extract = "find ready/debs -name '*.deb' -printf '%s %p\\n' | sort -rn | cut -d' ' -f2"
    extract += " | xargs -P2 -I{} dpkg-deb -x {} out/prefix"
    ours = f"STORE_ROOT=out/store {quoted(sys.executable)} -c {quoted(_UNCHECKED)} realise rocm"
    commands = {"store": ours, "dpkg-deb": extract}
    times = bench.race(commands, before=lambda: bench.warm("ready/debs"))
    yield _against("`realise rocm`, downloads cached, with no checks", times, "dpkg-deb", 1.5)


def slim(bench: Bench) -> Iterator[Row]:
    """What the ROCm torch needs at run time, but for Triton. The torch itself takes hours."""
    bench.settle()
    names = " ".join(_torch_needs(bench))
    sizes = []
    for number, text in enumerate(("", 'targets.rocm = ["gfx942"]')):
        (project := bench.folder / f"out/{number}").mkdir()
        (project / "store.toml").write_text(f'platform = "deb13_amd64_gcc14"\n{text}')
        words = f"{names} --project out/{number}"
        bench.run(store("out/store", f"keygen out/{number}/key"))
        bench.run(store("out/store", f"realise {words}"))
        bench.run(store("out/store", f"export {words} --link --to out/x"))
        bench.run(store("out/store", f"push {words} --to out/cache --key out/{number}/key"))
        measured = (bench.run(f"du -sb out/{name}").split()[0] for name in ("x", "cache"))
        sizes.append([int(size) / 1e9 for size in measured])
        disk.remove_tree(str(bench.folder / "out/cache"))
    (whole, whole_pull), (size, pull) = sizes
    yield Row(
        "What the ROCm torch needs, for gfx942",
        f"{size:.2f} GB, {pull:.2f} GB to pull",
        f"for all GPUs {whole:.2f} GB, {whole_pull:.2f} GB to pull",
        f"{size / whole:.2f} and {pull / whole_pull:.2f} times",
        "3.5 GB with the torch, half to pull",
        size <= 3.5 and pull <= whole_pull / 2,
    )


def _torch_needs(bench: Bench) -> list[str]:
    needs = _steps(bench, "py3-torch-rocm", fetch=False)[-1].needs("run")
    return [f"{s.name}@{s.derivation.version}" for s in needs if s.name not in _TRITON]


def _against(job: str, times: dict[str, float], peer: str, goal: float) -> Row:
    ratio = times["store"] / times[peer]
    cells = time_of(times["store"]), times_of(times), f"{ratio:.2f} times its time"
    return Row(job, *cells, f"at most {goal}", ratio <= goal)


def _create_environment(bench: Bench, top: str) -> str:
    lines = ["@EXPLICIT", *_link_files(bench, _steps(bench, "py3-torch"), "channel")]
    (bench.folder / "ready/channel/list.txt").write_text("\n".join(lines))
    create = f"HOME=$PWD/{top} {MICROMAMBA} create --no-rc --yes --root-prefix $PWD/{top}/mamba"
    return f"{create} --prefix $PWD/{top}/prefix --file ready/channel/list.txt"


def _context(bench: Bench) -> api.Context:
    return api.Context(Settings(str(bench.folder / "ready/built"), load_settings().cache, jobs=1))


def _steps(bench: Bench, name: str, fetch: bool = True) -> list[Step]:
    if fetch:
        bench.run(store("ready/built", f"fetch {name}"))
    with _context(bench) as context:
        return all_steps(context, api.Request([name]))


def _is_conda(step: Step) -> bool:
    return any(package.registry == "conda" for package in step.derivation.packages)


def _link_files(bench: Bench, steps: list[Step], name: str) -> list[str]:
    """Give the downloads their own names in `ready/NAME`. Returns their addresses and digests."""
    shutil.rmtree(folder := bench.folder / "ready" / name, ignore_errors=True)
    lines = []
    with _context(bench) as context:
        for pin in (pin for step in steps for pin in step.pins):
            if not (file := folder / pin.file).exists():
                file.parent.mkdir(parents=True, exist_ok=True)
                disk.link_or_copy(f"{downloads_for(context).directory}/{pin.sha256}", str(file))
                lines.append(f"{file.as_uri()}#{pin.sha256}")
    return lines


JOBS = {job.__name__: job for job in (conda, run, wheels, rocm, slim)}
