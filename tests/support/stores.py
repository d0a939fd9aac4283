"""Start a private store with paths of another, at the cost of hard links."""

import subprocess

from store import api


def seed(source, root, *names):
    """Realise `names` in the driver `source`, and put their closure below `root`."""
    with source.context() as context:
        paths = context.store.closure(api.realise(context, api.Request(names)))
    root.mkdir(parents=True, exist_ok=True)
    linked = "-al" if root.stat().st_dev == source.root.stat().st_dev else "-a"
    command = ["cp", linked, "--parents", *(path.path for path in paths), root]
    subprocess.run(command, cwd=source.root, check=True)
