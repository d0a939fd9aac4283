"""A project's GPU targets take the other GPUs' code out of ROCm."""

import hashlib
import struct
import sys

import pytest
import zstandard

from derivations.catalogue import BUILT_IN, Catalogue
from derivations.derivation import closure
from derivations.errors import InputError
from derivations.plan.plan_builds import plan
from derivations.recipes.project import read_project
from store.objects.store_path import closure_of
from tests.support.driver import opened, output_of, write_files

MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
GPUS = ("gfx90a:xnack+", "gfx90a:xnack-", "gfx942", "gfx1100", "gfx11-generic")
# A stand-in for what hipcc links. `after` lies behind the bundles, in the same segment.
LIBRARY = r"""
    __asm__(".section .hip_fatbin,\"a\"\n.p2align 12\none: .incbin \"plain\"\n"
            ".p2align 12\n.globl two\ntwo: .incbin \"compressed\"\n"
            ".section .after,\"a\"\n.globl after\nafter: .asciz \"still here\"\n"
            ".section .hipFatBinSegment,\"aw\"\n.globl wrappers\n"
            "wrappers: .quad 0, one, 0, 0, two, 0\n.text");
"""
READ = """
import ctypes, sys
library = ctypes.CDLL(sys.argv[1])
print(ctypes.string_at(ctypes.addressof(ctypes.c_char.in_dll(library, "after"))).decode())
for address, size in zip((ctypes.c_uint64 * 6).in_dll(library, "wrappers")[1::3], sys.argv[2:]):
    print(ctypes.string_at(address, int(size)).hex())
"""


def bundle(gpus):
    codes = {b"host-x86_64-unknown-linux-gnu-": b""}
    for gpu in map(str.encode, gpus):
        codes[b"hipv4-amdgcn-amd-amdhsa--" + gpu] = hashlib.shake_128(gpu).digest(8192)
    head, body = MAGIC + struct.pack("<Q", len(codes)), b""
    for name, code in codes.items():
        head += struct.pack("<QQQ", 4096 + len(body), len(code), len(name)) + name
        body += code
    return head.ljust(4096, b"\0") + body


def compressed(plain):
    packed, digest = zstandard.compress(plain), hashlib.md5(plain).digest()
    return struct.pack("<4sHHQQ8s", b"CCOB", 3, 1, 32 + len(packed), len(plain), digest) + packed


def planned(folder, names, targets, overrides=()):
    write_files(folder, {"store.toml": f"targets.rocm = {targets}" if targets else ""})
    catalogue = Catalogue([], read_project(str(folder / "store.toml")))
    return {step.name: step for step in closure(plan(catalogue, names, "", overrides))}


def test_a_library_loses_the_other_gpus_and_still_loads(tmp_path):
    plain = bundle(GPUS)
    files = {"plain": plain, "compressed": compressed(plain), "a.c": LIBRARY}
    kept = ["lib/k/Kernels.so-000-gfx90a-xnack-.hsaco", "lib/k/fallback.dat", "include/gfx942.h"]
    kept += ["share/db/gfx90a68.db", "share/db/gfx90878.db"]
    gone = ["lib/k/lazy_gfx942.dat", "share/db/gfx942e4.db", "share/db/gfx1030_36.db"]
    write_files(tmp_path, files | dict.fromkeys(kept + gone, ""))
    (tmp_path / "share/db/gfx90a6e.db").symlink_to("gfx90678.db")
    (tmp_path / "share/db/gfx90678.db").symlink_to("gfx90878.db")
    library = tmp_path / "lib/liba.so.1"
    output_of("gcc", "-shared", "-Wl,--build-id", "a.c", "-o", library, cwd=tmp_path, env=None)
    before = library.stat().st_size

    output_of(sys.executable, f"{BUILT_IN}/slim-gpu/slim_gpu.py", tmp_path, "gfx90a", env=None)
    assert [name for name in kept + gone if (tmp_path / name).exists()] == kept
    assert library.stat().st_size <= before - 5 * 8192
    wanted = bundle(GPUS[:2])
    lines = output_of(sys.executable, "-c", READ, library, len(wanted), 20480).splitlines()
    first, second = map(bytes.fromhex, lines[1:])
    assert (lines[0], first) == ("still here", wanted)
    _, _, _, size, length, digest = struct.unpack_from("<4sHHQQ8s", second)
    assert zstandard.decompress(second[32:size]) == wanted
    assert (length, digest) == (len(wanted), hashlib.md5(wanted).digest()[:8])


def test_only_the_libraries_change_and_each_is_checked_on_a_gpu_that_it_keeps(tmp_path):
    whole = planned(tmp_path / "whole", ["rocm"], [])
    slim = planned(tmp_path / "slim", ["rocm"], ["gfx90a:xnack-", "gfx950", "gfx1100"])
    assert not any(
        step.derivation.script for step in whole.values() if step.pins and "roc" in step.name
    )
    assert [whole[name].id for name in ("hip", "hipcc")] == [slim[n].id for n in ("hip", "hipcc")]
    checks = {name: step.derivation.check.script for name, step in slim.items()}
    assert "GPU_TARGETS='gfx90a gfx1100'; exec model-gpu gfx1100" in checks["rocblas"]
    assert "model-gpu gfx1100" in checks["hipblas"] and "model-gpu gfx950" in checks["rccl"]
    assert "model-gpu" not in checks["hipsparselt"]


def test_a_variant_for_a_gpu_that_was_taken_out_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"is for gfx90a, but .* only the code for the project's"):
        planned(tmp_path, ["py3-torch-rocm"], ["gfx942"], ["py3-torch-rocm.targets=gfx90a"])


def test_the_torch_compiles_the_same_over_a_slim_rocm(tmp_path):
    whole, slim = (
        planned(tmp_path / str(len(targets)), ["py3-torch-rocm"], targets)["py3-torch-rocm"]
        for targets in ([], ["gfx942"])
    )
    assert whole.id != slim.id
    for key in ("script", "options", "build_environment"):
        assert getattr(whole.derivation, key) == getattr(slim.derivation, key)


@pytest.mark.large
def test_rocm_for_one_gpu_passes_its_checks_at_under_half_the_size(own_store, tmp_path):
    write_files(tmp_path, {"store.toml": 'targets.rocm = ["gfx942"]'})
    sizes = []
    for flags in ([], ["--project", tmp_path / "store.toml"]):
        top = opened(own_store.realise("rocm", *flags))
        libraries = [path for path in closure_of([top]) if path.name in ("rocblas", "rocsolver")]
        sizes.append(sum(path.manifest.size for path in libraries))
    assert 0 < sizes[1] < sizes[0] / 2
