"""Whether this machine can run a platform's programs, by itself or under an emulator."""

import errno
import os
import subprocess

from derivations.recipes.platforms import Platform
from store.base.disk import write_new
from store.errors import StoreError
from store.objects.launch.elf_stub import stub


def require_processor(platform: Platform, scratch: str) -> None:
    """Raise StoreError unless this machine can run the programs of `platform`."""
    if (host := os.uname().machine) == platform.processor:
        return
    # A container inherits the kernel's emulators without seeing their list, so try one.
    write_new(probe := f"{scratch}/probe", stub("exit 0", platform.processor), 0o755)
    try:
        subprocess.run([probe], env={}, capture_output=True)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        raise StoreError(
            "no-emulator",
            f"{platform.name} is for {platform.processor}, which this {host} machine cannot run",
            "install qemu-user-static, which registers its emulators with the kernel; "
            f"or build on an {platform.processor} machine and pull from its cache",
        ) from None
    finally:
        os.unlink(probe)
