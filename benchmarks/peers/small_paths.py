"""Pull 640 small paths from a distant server, as a chain and as a wide graph.

The job takes minutes if other programs write to the same file system, because a pull syncs after
each level of the graph.
"""

import hashlib
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.peers.bench import Bench, Row, quoted, store, time_of
from benchmarks.peers.distant_server import serving
from benchmarks.peers.tools import NIX

_COUNT = 640
_LATENCY = 0.03
_MOST_DELAY = 2
_REPOSITORY = Path(__file__).parents[2]
_REGISTER = """
import pathlib, sys
from tests.support.driver import Driver
from tests.test_growth.graphs import register_all, write_project
folder, shape, count = pathlib.Path(sys.argv[1]).absolute(), sys.argv[2], int(sys.argv[3])
project = write_project(folder / "project", shape, count)
print(register_all(Driver(folder / "store", folder / "downloads", folder), project))
"""


def latency(bench: Bench) -> Iterator[Row]:
    for shape, words in (("deep", "a chain"), ("wide", "a wide graph")):
        folder = f"ready/{shape}"
        register = f"{quoted(sys.executable)} -c {quoted(_REGISTER)} {folder} {shape} {_COUNT}"
        top = bench.run(f"PYTHONPATH={quoted(_REPOSITORY)} {register}")
        bench.run(store(f"{folder}/store", f"keygen {folder}/key"))
        bench.run(store(f"{folder}/store", f"push {top} --to {folder}/cache --key {folder}/key"))
        nix_top = _write_nix_cache(bench.folder / folder / "nix", is_chain=shape == "deep")
        # Each pull gets a new store outside `out`, so that no run waits for a deletion to settle.
        root = f"$(mktemp -d -p {folder})"
        ours = store(root, f"pull top --from {{}}/cache --trust {folder}/key.pub")
        nix = f"new=$PWD/{root}; XDG_CACHE_HOME=$new {NIX} copy --no-check-sigs --to $new/nix"
        nix += f" {nix_top} --from {{}}/nix"
        served = bench.folder / folder
        with serving(served, 0) as near, serving(served, _LATENCY) as far:
            times = bench.race({"far": ours.format(far), "near": ours.format(near)})
            # The goal does not depend on Nix, which must follow a chain one request at a time.
            times |= bench.race({"Nix": nix.format(far)}, runs=1)
        delay = times["far"] - times["near"]
        yield Row(
            f"Pull {_COUNT} small paths, {words}, with {time_of(_LATENCY)} of latency",
            time_of(times["far"]),
            f"with no latency {time_of(times['near'])}, "
            f"Nix with it {time_of(times['Nix'])} (one run)",
            f"{delay:+.1f} s",
            f"at most +{_MOST_DELAY} s",
            delay <= _MOST_DELAY,
        )


def _write_nix_cache(directory: Path, is_chain: bool) -> str:
    """Write a binary cache with a graph of the same shape, and return the path at its top."""
    (directory / "nar").mkdir(parents=True)
    (directory / "nix-cache-info").write_text("StoreDir: /nix/store\n")
    names = [f"{number:032}-p{number}" for number in range(_COUNT + 1)]
    for number, name in enumerate(names):
        words = ("nix-archive-1", "(", "type", "regular", "contents", name, ")")
        archive = b"".join(
            len(word).to_bytes(8, "little") + word.encode() + bytes(-len(word) % 8)
            for word in words
        )
        needs = names[:number] if number == _COUNT else []
        fields = {
            "StorePath": f"/nix/store/{name}",
            "URL": f"nar/{number}.nar",
            "Compression": "none",
            "NarHash": f"sha256:{hashlib.sha256(archive).hexdigest()}",
            "NarSize": len(archive),
            "References": " ".join(names[:number][-1:] if is_chain else needs),
        }
        (directory / f"nar/{number}.nar").write_bytes(archive)
        text = "".join(f"{key}: {value}\n" for key, value in fields.items())
        (directory / f"{name[:32]}.narinfo").write_text(text)
    return f"/nix/store/{names[-1]}"


JOBS = {"latency": latency}
