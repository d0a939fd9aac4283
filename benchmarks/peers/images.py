"""A container image of torch, and a second one that differs by a small package."""

import statistics
from collections import defaultdict
from collections.abc import Iterator

from benchmarks.peers.bench import Bench, Row, store
from store.base.disk import remove_tree

_ROOT = "ready/image-store"
_PIN = """
name = "pin"
version = "{0}"
requires = ["py3-torch"]
build.script = '''
mkdir -p $out/share/pin; seq {0} 100000 >$out/share/pin/data
'''
"""


def image(bench: Bench) -> Iterator[Row]:
    exports = []
    for version in (1, 2):
        (recipes := bench.folder / f"ready/pin-{version}").mkdir(exist_ok=True)
        (recipes / "pin.toml").write_text(_PIN.format(version))
        bench.run(store(_ROOT, f"--recipes ready/pin-{version} realise pin"))
        exports.append(store(_ROOT, f"--recipes ready/pin-{version} export pin --to out/a.oci.tar"))
    bench.run(store(_ROOT, "--recipes ready/pin-1 export pin --link --to ready/image-tree"))
    commands = {
        "first": exports[0],
        "second": exports[1],
        "tar": "tar -c ready/image-tree | gzip -1 | tee out/a.tar.gz | sha256sum",
    }
    found = defaultdict(list)
    for _ in range(bench.runs):
        # The store keeps an image's layers among its views.
        remove_tree(f"{bench.folder}/{_ROOT}/.store/views")
        for name, command in commands.items():
            bench.settle()
            found[name].append(bench.processor_seconds(command))
    first, second, peer = map(statistics.median, found.values())
    beside = f"tar, `gzip -1` and `sha256sum` {peer:.1f}"
    for job, ours, goal in (("A torch image", first, 15), ("A second, by one pin", second, 3)):
        ratio = f"{ours / peer:.2f} times their time"
        yield Row(job, f"{ours:.1f} processor-seconds", beside, ratio, str(goal), ours <= goal)


JOBS = {"image": image}
