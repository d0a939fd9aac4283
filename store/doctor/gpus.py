"""Check which GPUs a program would see, with the script that exports use to pick CUDA or ROCm."""

import os
import subprocess
from collections.abc import Iterator

from store.base.templates import render
from store.context import Context
from store.doctor.check_result import Diagnosis
from store.views.choose_gpu_backend import choose_script

# For each backend: the script's remark if there is no such GPU, the kernel driver's file, and the
# vendor. The remark is a fault only if that file exists.
_ABSENT = {
    "cuda": ("no nvidia-smi", "/proc/driver/nvidia", "NVIDIA"),
    "rocm": ("no /dev/kfd", "/sys/module/amdgpu", "AMD"),
}
_REMEDIES = {
    "hides every GPU": "unset that variable, or ask the batch system for a GPU",
    "no nvidia-smi": "put the driver's nvidia-smi on PATH; in Docker, add --gpus all",
    "no /dev/kfd": "in a container, pass the devices /dev/kfd and /dev/dri",
    "may not open": "join the group that owns it (render or video), then log in again",
}
_DRIVER = "see dmesg for the driver's state; STORE_BACKEND=cpu does without the GPU"


def gpus(context: Context) -> Iterator[Diagnosis]:
    """Report each backend's GPUs. No build needs one, so a fault is only a warning."""
    script = choose_script({}) + render("doctor", "gpus.sh")
    answer = subprocess.run(["/bin/sh"], input=script, capture_output=True).stdout
    for line in os.fsdecode(answer).split("\0")[:-1]:
        backend, found, present, remarks = line.split("|", 3)
        absent, driver, vendor = _ABSENT[backend]
        if targets := [word.split("/")[1] for word in found.split()]:
            text = f"{backend}: {', '.join(targets)}"
            yield Diagnosis("gpus", "ok", f"{text} ({remarks})" if remarks else text)
        elif absent in remarks and not (present or os.path.exists(driver)):
            yield Diagnosis("gpus", "ok", f"{backend}: this host has no {vendor} driver")
        else:
            remedy = next((text for sign, text in _REMEDIES.items() if sign in remarks), _DRIVER)
            yield Diagnosis("gpus", "warning", remarks, remedy)
