"""Simulate Z decays, store them, and measure the mass again. Writes into the working directory."""

import json
import math
import subprocess
import sys
import zlib
from pathlib import Path
from xml.etree import ElementTree

import deflate
import hist
import tomli_w
import torch
import uproot
import yaml
from hepunits import GeV
from particle import Particle
from torchmetrics.functional import mean_absolute_error

SETTINGS = "{events: 200000, resolution: 1.5, seed: 1}"
WATER = "3\n\nO 0 0 0\nH 0.9572 0 0\nH -0.24 0.9266 0\n"


def run(*command: str, given: bytes = b"") -> bytes:
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True).stdout


def bond_length() -> float:
    """The O-H distance in bohr, as the Fortran program converts it."""
    text = run("mctc-convert", "-i", "xyz", "-o", "tmol", "-", "-", given=WATER.encode())
    atoms = [list(map(float, line.split()[:3])) for line in text.splitlines()[1:3]]
    return math.dist(*atoms)


def main() -> None:
    settings = yaml.load(SETTINGS, yaml.CSafeLoader)
    boson = Particle.from_name("Z0")
    mass, width = boson.mass / GeV, boson.width / GeV
    torch.manual_seed(settings["seed"])
    true = torch.empty(settings["events"], dtype=torch.float64).cauchy_(mass, width / 2)
    seen = true + settings["resolution"] * torch.randn_like(true)

    # ROOT's LZ4 blocks carry an xxhash checksum.
    with uproot.recreate("events.root", compression=uproot.LZ4(1)) as file:
        file.mktree("events", {"mass": "float64"}).extend({"mass": seen.numpy()})
    stored = uproot.open("events.root:events")["mass"].array(library="np")
    histogram = hist.Hist.new.Reg(160, 71, 111).Double().fill(stored)
    table = {"centres": list(histogram.axes[0].centers), "counts": list(histogram.values())}
    packed = run("pigz", given=json.dumps(table | {"width": width}).encode())
    peak = ElementTree.fromstring(run("fit-peak", given=bytes(deflate.gzip_decompress(packed))))

    result = {
        "mass": float(peak.attrib["mass"]),
        "resolution": float(peak.attrib["resolution"]),
        "mean-error": mean_absolute_error(seen, true).item(),
        "bond-length": bond_length(),
        "libcerf": peak.attrib["libcerf"],
        "zlib": zlib.ZLIB_RUNTIME_VERSION,
    }
    Path("result.toml").write_text(tomli_w.dumps(result))
    sys.stdout.buffer.write(run("figlet", f"{result['mass']:.1f} GeV"))
