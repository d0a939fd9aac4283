"""The jobs on the torch tree: add, verify, push, pull and export."""

import json
import statistics
from collections.abc import Iterator, Mapping

from benchmarks.peers.bench import Bench, Row, store, time_of, times_of
from benchmarks.peers.tools import B3SUM, NIX, OSTREE, ZSTD, torch_tree

_ADD = "add {} --name torch --version {}"
_INIT = OSTREE + " init --repo={0} --mode=bare-user-only"
_COMMIT = OSTREE + " commit --repo={0} --branch=torch --no-xattrs --canonical-permissions {1}"
_WRITE_ZEROS = "dd if=/dev/zero of=out/zeros conv=fsync oflag=direct bs=8M"
_NIX_CACHE = '"file://$PWD/{}?compression=zstd"'


def add(bench: Bench) -> Iterator[Row]:
    tree = torch_tree(bench)
    times = bench.race(
        {
            "store": store("out/store", _ADD.format(tree, 1)),
            "Nix": f"{NIX} store add --store $PWD/out/nix {tree}",
            "Nix and `sync`": f"{NIX} store add --store $PWD/out/nix {tree}; sync -f out",
            "OSTree": f"{_INIT}; {_COMMIT}".format("out/ostree", tree),
            "`cp -a`": f"cp -a {tree} out",
            "the disk alone": f"{_WRITE_ZEROS} count={_size(bench, tree) >> 23}",
        }
    )
    yield _against_nix("Add a tree", times, 2)


def verify(bench: Bench) -> Iterator[Row]:
    _stored(bench), _committed(bench)
    commands = {
        "store": store("ready/store", "verify torch@1"),
        "Nix": f"{NIX} store verify --no-trust --store $PWD/ready/nix {_in_nix(bench)}",
        "OSTree": f"{OSTREE} fsck --repo=ready/ostree",
        "b3sum": f"find torch -type f -exec {B3SUM} {{}} + >/dev/null",
    }
    yield _first_verify(bench)
    bench.race(commands, 1)
    yield _against_nix("Verify", bench.race(commands, 2 * bench.runs + 1), 2)


def _first_verify(bench: Bench) -> Row:
    """Each tool verifies what it has just added, with whatever that left in the page cache."""
    tree = torch_tree(bench)
    steps = {
        "store": (store("out/store", _ADD.format(tree, 1)), store("out/store", "verify torch@1")),
        "Nix": (
            f"{NIX} store add --store $PWD/out/nix {tree}",
            f"{NIX} store verify --no-trust --store $PWD/out/nix --all",
        ),
    }
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(bench.runs):
        for name, (adding, verifying) in steps.items():
            bench.settle()
            bench.run(adding)
            times[name].append(bench.seconds(verifying))
    medians = {name: statistics.median(found) for name, found in times.items()}
    return _against_nix("The first verify after adding", medians, 2)


def push(bench: Bench) -> Iterator[Row]:
    _pushed(bench)
    times = bench.race(
        {
            "store": store("ready/store", "push torch@1 --to out/cache --key ready/key"),
            "Nix": _nix_push(bench, "out/cache"),
            "tar and zstd": f"tar -c torch | {ZSTD} -T0 >out/torch.tar.zst",
        },
        before=lambda: bench.warm("ready/store", "ready/nix", "torch"),
    )
    yield _against_nix("Push to a folder", times, 1.3)
    ours, theirs = _size(bench, "ready/cache"), _size(bench, "ready/nix-cache")
    sizes = f"{ours / 1e6:.0f} MB", f"Nix {theirs / 1e6:.0f} MB"
    more = f"{ours / theirs - 1:+.1%}"
    yield Row("Size of the cache", *sizes, more, "at most +5%", ours <= 1.05 * theirs)


def pull(bench: Bench) -> Iterator[Row]:
    _pushed(bench)
    bench.once("archive", f"tar -c torch | {ZSTD} -T0 >ready/torch.tar.zst")
    nix = f"{NIX} copy --no-check-sigs --from {_NIX_CACHE.format('ready/nix-cache')}"
    nix += f" --to $PWD/out/nix {_in_nix(bench)}"
    times = bench.race(
        {
            "store": store("out/store", "pull torch@1 --from ready/cache --trust ready/key.pub"),
            "Nix": nix,
            "Nix and `sync`": f"{nix}; sync -f out",
            "zstd and tar": f"{ZSTD} -dc ready/torch.tar.zst | tar -x -C out",
            "the disk alone": f"{_WRITE_ZEROS} count={_size(bench, 'torch') >> 23}",
        },
        before=lambda: bench.warm("ready/cache", "ready/nix-cache", "ready/torch.tar.zst"),
    )
    yield _against_disk("Pull", times)


def export(bench: Bench) -> Iterator[Row]:
    _stored(bench), _committed(bench)
    checkout = f"{OSTREE} checkout --repo=ready/ostree --user-mode --require-hardlinks torch out/x"
    times = bench.race(
        {
            "store": store("ready/store", "export torch@1 --link --to out/x"),
            "OSTree": checkout,
            "`cp -al`": "cp -al torch out",
        }
    )
    ratio = times["store"] / times["OSTree"]
    cells = time_of(times["store"]), times_of(times), f"{ratio:.2f} times OSTree's time"
    yield Row("Export with `--link`", *cells, "at most 2", ratio <= 2)


def change(bench: Bench) -> Iterator[Row]:
    _pushed(bench)
    bench.settle()
    taking = "--from out/cache --trust ready/key.pub --json"
    bench.run("cp -al ready/cache torch out; rm out/torch/torch/version.py")
    bench.run("echo changed >out/torch/torch/version.py")
    bench.run(store("out/first", _ADD.format("out/torch", 2)))
    sent = json.loads(
        bench.run(store("out/first", "push torch@2 --to out/cache --key ready/key --json"))
    )
    whole, pulled = (
        json.loads(bench.run(store("out/second", f"pull torch@{n} {taking}"))) for n in (1, 2)
    )
    moved = sent["bytes-sent"] + sent["bytes-received"], pulled["bytes-received"]
    share = max(moved) / whole["bytes-received"]
    ours = f"{moved[0] / 1e3:.0f} kB pushed, {moved[1] / 1e3:.0f} kB pulled"
    others = f"the first pull {whole['bytes-received'] / 1e6:.0f} MB"
    yield Row("One small file changes", ours, others, f"{share:.2%}", "under 1%", share < 0.01)


def _against_nix(job: str, times: Mapping[str, float], goal: float) -> Row:
    ratio = times["Nix"] / times["store"]
    cells = time_of(times["store"]), times_of(times), f"{ratio:.1f} times Nix's speed"
    return Row(job, *cells, str(goal), ratio >= goal)


def _against_disk(job: str, times: Mapping[str, float]) -> Row:
    ratio = times["store"] / times["the disk alone"]
    cells = time_of(times["store"]), times_of(times), f"{ratio:.1f} times the disk's time"
    return Row(job, *cells, "at most 1.2", ratio <= 1.2)


def _size(bench: Bench, folder: str) -> int:
    return int(bench.run(f"du -sb {folder}").split()[0])


def _stored(bench: Bench) -> None:
    bench.once("store", store("ready/store", _ADD.format(torch_tree(bench), 1)))


def _in_nix(bench: Bench) -> str:
    return bench.once("nix", f"{NIX} store add --store $PWD/ready/nix torch")


def _committed(bench: Bench) -> None:
    bench.once("ostree", f"{_INIT}; {_COMMIT}".format("ready/ostree", "torch"))


def _pushed(bench: Bench) -> None:
    _stored(bench)
    bench.once("key", store("ready/store", "keygen ready/key"))
    bench.once("cache", store("ready/store", "push torch@1 --to ready/cache --key ready/key"))
    bench.once("nix-cache", _nix_push(bench, "ready/nix-cache"))


def _nix_push(bench: Bench, to: str) -> str:
    return f"{NIX} copy --from $PWD/ready/nix --to {_NIX_CACHE.format(to)} {_in_nix(bench)}"


JOBS = {job.__name__: job for job in (add, verify, push, pull, export, change)}
