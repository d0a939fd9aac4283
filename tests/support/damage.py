"""Ways in which the files of a store path come to harm."""

import os
import subprocess

from store.base.disk import EPOCH

LARGE = bytes(range(256)) * 8192
FILES = {"bin/tool": "#!/bin/sh\n", "share/text": "hello", "share/large": LARGE}


def overwrite(file, data):
    """As a failing disk would: the same inode, mode and time."""
    mode = file.stat().st_mode
    file.chmod(0o644)
    file.write_bytes(data)
    file.chmod(mode)
    os.utime(file, (EPOCH, EPOCH))


def unlock(folder):
    subprocess.run(["find", folder, "-type", "d", "-exec", "chmod", "u+w", "{}", "+"], check=True)
    return folder


def replace_with_link(file, text):
    file.unlink()
    file.symlink_to(text)


DAMAGE = {
    ("share/text", "changed"): lambda file: overwrite(file, b"hellO"),
    ("share/large", "changed"): lambda file: overwrite(file, LARGE[:-1] + b"x"),
    ("bin/tool", "mode"): lambda file: file.chmod(0o444),
    ("bin/tool", "missing"): lambda file: file.unlink(),
    ("share/new", "extra"): lambda file: file.write_text("mine"),
    ("share/link", "link"): lambda file: replace_with_link(file, "large"),
    ("share/text", "kind"): lambda file: (file.unlink(), os.mkfifo(file)),
    ("share/large", "kind"): lambda file: replace_with_link(file, "text"),
    (".store/launch", "changed"): lambda file: overwrite(file, b"exit"),
    (".store/deps/stranger", "extra"): lambda file: file.symlink_to("/"),
}
