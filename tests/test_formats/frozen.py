"""Small folders as text: a line of JSON for each entry, with its path, mode and content."""

import json
import os
import stat
from pathlib import Path

from store.base.disk import EPOCH


def freeze(folder, file, skip=()):
    with open(file, "w") as output:
        for path in sorted(Path(folder).rglob("*")):
            name = str(path.relative_to(folder))
            if not name.startswith(tuple(skip)):
                row = {"path": name, "mode": f"{stat.S_IMODE(path.lstat().st_mode):o}"}
                print(json.dumps(row | _content(path)), file=output)


def _content(path):
    if path.is_symlink():
        return {"link": os.readlink(path)}
    if path.is_dir():
        return {}
    data = path.read_bytes()
    return {"text": data.decode()} if data.isascii() else {"hex": data.hex()}


def thaw(file, folder):
    rows = [json.loads(line) for line in Path(file).read_text().splitlines()]
    Path(folder).mkdir()
    for row in rows:
        path = Path(folder, row["path"])
        if "link" in row:
            path.symlink_to(row["link"])
        elif "text" in row or "hex" in row:
            path.write_bytes(row["text"].encode() if "text" in row else bytes.fromhex(row["hex"]))
        else:
            path.mkdir()
    for row in reversed(rows):
        if "link" not in row:
            Path(folder, row["path"]).chmod(int(row["mode"], 8))
            os.utime(Path(folder, row["path"]), (EPOCH, EPOCH))
    return Path(folder)
