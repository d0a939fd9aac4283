"""Make exports, and run them on a host that has no store and only stand-ins for GPUs."""

import subprocess
from pathlib import Path

from store import api
from store.export.write import export
from tests.support.driver import write_files

AWKWARD = "a b'c\"d$e!f*"


def export_to(store, to, *names, platform="", **options):
    with store.context() as context:
        roots = api.realise(context, api.Request(names, platform=platform))
        return Path(export(context, roots, str(to), **options).location)


class Host:
    """All but `folder` is read-only here, and the environment starts all but empty."""

    def __init__(self, folder, hidden):
        self.folder = folder
        (folder / "nodes").mkdir(parents=True)
        self.mounts = ["--tmpfs", hidden, "--bind", folder, folder]

    def card(self, vendor, kind="0x030200"):
        """A device on the PCI bus, with no driver."""
        bus = write_files(self.folder / vendor, {"vendor": f"{vendor}\n", "class": f"{kind}\n"})
        self.mounts += ["--ro-bind", bus, f"/sys/bus/pci/devices/{vendor}"]

    def nvidia(self, *capabilities, script="", driver="580.65.06", name="NVIDIA H200"):
        """nvidia-smi as it answers -L, and --query-gpu=driver_version,compute_cap,uuid in CSV."""
        listed = "".join(
            f"GPU {n}: {name} (UUID: GPU-{n}abc-def)\n"
            f"  MIG 1g.10gb     Device  0: (UUID: MIG-{9 - n}fed-cba)\n"
            for n in range(len(capabilities))
        )
        script += f"[ $1 != -L ] || exec printf '{listed}'\n"
        rows = "".join(f"echo {driver}, {c}, GPU-{n}abc-def\n" for n, c in enumerate(capabilities))
        counted = f"#!/bin/sh\necho >>{self.folder}/asked\n"
        write_files(self.folder, {"bin/nvidia-smi": counted + script + rows})

    def amd(self, *versions, withheld=()):
        """The kernel's KFD topology, whose first node is the CPU. `withheld` get no device."""
        for node, version in enumerate((0, *versions)):
            text = f"simd_count 4\ngfx_target_version {version}\nunique_id {255 * node}\n"
            text += f"drm_render_minor {node and 127 + node}\n"
            write_files(self.folder, {f"nodes/{node}/properties": text, "kfd": ""})
            if node and node not in withheld:
                self.mounts += ["--bind", self.folder / "kfd", f"/dev/dri/renderD{127 + node}"]
        self.mounts += ["--bind", self.folder / "kfd", "/dev/kfd"]

    def run(self, *command, code=0, **variables):
        words = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--tmpfs", "/sys", "--ro-bind"]
        words += [self.folder / "nodes", "/sys/class/kfd/kfd/topology/nodes", *self.mounts]
        words += ["--chdir", self.folder, "--clearenv"]
        usual = {"PATH": f"{self.folder}/bin:/usr/bin:/bin", "TMPDIR": "/dev/shm"}
        for name, value in (usual | variables).items():
            words += [] if value is None else ["--setenv", name, value]
        done = subprocess.run(list(map(str, [*words, *command])), capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def __call__(self, *command, **variables):
        """What a command prints. It must have nothing to complain of."""
        done = self.run(*command, **variables)
        assert not done.stderr, done.stderr
        return done.stdout.strip()
