"""The jobs on imports: conda's torch, the CUDA torch's wheels, and ROCm."""

import shutil
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.peers.bench import Bench, Row, quoted, store, time_of, times_of
from benchmarks.peers.tools import MICROMAMBA, PIXI
from derivations.catalogue import BUILT_IN
from derivations.derivation import Step, closure
from store import api
from store.base import disk
from store.fetch.downloads import downloads_for
from store.realise.resolve_names import all_steps
from store.settings import Settings, load_settings

_UNCHECKED = (
    "import sys, cli, store.build.make_store_path as make; make.run_check = lambda *_: None; "
    "sys.exit(cli.main())"
)
_TENSOR = "-c 'import torch; torch.ones(3)'"
_FILELOCK_BELOW = 20
_TRITON = ("py3-triton", "py3-triton-rocm")


def conda(bench: Bench) -> Iterator[Row]:
    """All start from the same archives and from nothing unpacked. pixi compiles no bytecode."""
    pixi = _locked_pixi(bench, _torch_steps(bench), "out")
    times = bench.race(
        {
            "store": store("out/store", f"run py3-torch -- python3 {_TENSOR}"),
            "micromamba": f"{_create_environment(bench, 'out')}; out/prefix/bin/python3 {_TENSOR}",
            "pixi": f"mkdir out/pixi; cp ready/pixi/pixi.* out/pixi; {pixi} python3 {_TENSOR}",
        }
    )
    job = "`py3-torch`, from cached downloads to the first tensor"
    yield _against(job, times, "micromamba", 0.5)
    yield _against("The same", times, "pixi", 1)


def conda_pin(bench: Bench) -> Iterator[Row]:
    """Each run gets another release of one small package.

    Our time includes torch's check, so pixi's includes a first tensor.
    """
    recipe = Path(BUILT_IN, "py3-torch/recipe.toml").read_text()
    directory = bench.folder / "ready/changed/py3-torch"
    shutil.copytree(Path(BUILT_IN, "py3-torch"), directory, dirs_exist_ok=True)
    bench.once("py3-torch", store("ready/built", "realise py3-torch"))
    words = "--recipes ready/changed {} py3-torch@2.13.0"
    pixi = f"{_locked_pixi(bench, _torch_steps(bench), 'ready')} python3 {_TENSOR}"
    bench.run(pixi)
    commands = (store("ready/built", words.format("realise")), pixi)
    times = []
    for number in range(bench.runs):
        pinned = f'"numpy", "filelock <3.{_FILELOCK_BELOW - number}"]'
        (directory / "recipe.toml").write_text(recipe.replace('"numpy"]', pinned))
        for command in ("lock", "fetch"):
            bench.run(store("ready/built", words.format(command)))
        _locked_pixi(bench, _torch_steps(bench, directory.parent), "ready")
        bench.settle()
        times.append([bench.processor_seconds(command) for command in commands])
    ours, theirs = map(statistics.median, zip(*times, strict=True))
    cells = f"{ours:.1f} processor-seconds", f"pixi {theirs:.1f}", f"{ours / theirs:.1f} times"
    yield Row("One of the CPU torch's conda pins changes", *cells, "3", ours <= 3)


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
    uv = f"{quoted(sys.executable)} -m uv pip install --no-config --no-deps --no-index"
    uv += " --python ready/python/bin/python3 --cache-dir out/uv --target out/prefix"
    uv += " ready/wheels/*.whl"
    use = "PYTHONPATH=out/prefix ready/python/bin/python3 -c 'import torch'"
    ours = "run py3-torch-cuda --reference ready/below -- python3 -c 'import torch'"
    commands = {
        "store": store("out/store", ours),
        "uv with bytecode": f"{uv} --compile-bytecode; {use}",
        "uv": f"{uv}; {use}",
    }
    times = bench.race(commands, before=lambda: bench.warm("ready/wheels"))
    job = "The CUDA torch's wheels, from cached downloads to `import torch`"
    yield _against(job, times, "uv with bytecode", 1.55)
    yield _against("The same", times, "uv", 1.2)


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
    cells = time_of(times["store"]), times_of(times), f"{ratio:.2f} times the time of {peer}"
    return Row(job, *cells, f"at most {goal}", ratio <= goal)


def _create_environment(bench: Bench, top: str) -> str:
    lines = ["@EXPLICIT", *_link_files(bench, _torch_steps(bench), "channel")]
    (bench.folder / "ready/channel/list.txt").write_text("\n".join(lines))
    create = f"HOME=$PWD/{top} {MICROMAMBA} create --no-rc --yes --root-prefix $PWD/{top}/mamba"
    return f"{create} --prefix $PWD/{top}/prefix --file ready/channel/list.txt"


def _locked_pixi(bench: Bench, steps: list[Step], top: str) -> str:
    """Lock the pins of `steps` as the pixi project `ready/pixi`.

    Returns `pixi run` for the project `TOP/pixi`, with its cache beside it.
    """
    lines = ["[workspace]", "channels = []", 'platforms = ["linux-64"]', "[dependencies]"]
    _link_files(bench, steps, "channel")
    for pin in {pin.name: pin for step in steps for pin in step.pins}.values():
        lines.append(f'"{pin.name}".url = "{(bench.folder / "ready/channel" / pin.file).as_uri()}"')
    (project := bench.folder / "ready/pixi").mkdir(exist_ok=True)
    (project / "pixi.toml").write_text("\n".join(lines))
    pixi = f"PIXI_CACHE_DIR=$PWD/{top}/pixi-cache {PIXI}"
    bench.run(f"{pixi} lock --manifest-path ready/pixi")
    return f"{pixi} run --frozen --manifest-path {top}/pixi"


def _torch_steps(bench: Bench, *recipes: Path) -> list[Step]:
    """What torch needs to run. Only we need a shell besides, for our sandboxes."""
    bench.run(store("ready/built", "fetch py3-torch"))
    with _context(bench, *recipes) as context:
        return closure([all_steps(context, api.Request(["py3-torch@2.13.0"]))[-1]], "run")


def _context(bench: Bench, *recipes: Path) -> api.Context:
    root, cache = str(bench.folder / "ready/built"), load_settings().cache
    return api.Context(Settings(root, cache, jobs=1, recipes=tuple(map(str, recipes))))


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


JOBS = {job.__name__: job for job in (conda, conda_pin, run, wheels, rocm, slim)}
