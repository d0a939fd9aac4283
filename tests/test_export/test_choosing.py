"""The choice of a backend agrees with what the GPU's runtime would find."""

import pytest

from tests.support.exports import export_to

GFX90A, GFX942, GFX1030, GFX1103 = 90010, 90402, 100300, 110003


def chosen(host, tree, **variables):
    done = host.run(tree / "bin/store-backend", **variables)
    backend, reason = done.stdout.splitlines()
    faults = ("not among the targets", "may not open", "is not a version", "this build needs")
    assert len(done.stderr.splitlines()) == any(fault in reason for fault in faults), done.stderr
    return backend.removeprefix("backend: "), reason


def test_a_gpu_without_its_render_device_is_skipped_and_not_counted(host, stack):
    host.amd(GFX942, GFX1103, withheld=[1])
    backend, reason = chosen(host, stack)
    assert backend == "cpu" and "no /dev/dri/renderD128" in reason and "GPU 0 is gfx1103" in reason
    assert chosen(host, stack, HSA_OVERRIDE_GFX_VERSION_1="9.4.2")[0] == "rocm"


def test_a_render_device_that_cannot_be_opened_stops_the_runtime(host, stack):
    host.amd(GFX942, GFX942)
    host.mounts += ["--ro-bind", host.folder / "kfd", "/dev/dri/renderD129"]
    backend, reason = chosen(host, stack)
    assert backend == "cpu" and "may not open /dev/dri/renderD129" in reason


@pytest.mark.parametrize(
    ("name", "value", "backend"),
    [
        ("ROCR_VISIBLE_DEVICES", "GPU-00000000000001FE", "rocm"),
        ("ROCR_VISIBLE_DEVICES", "0, gpu-00000000000001f ", "rocm"),
        ("ROCR_VISIBLE_DEVICES", "GPU-0000,1", "cpu"),
        ("ROCR_VISIBLE_DEVICES", "0,0,1", "cpu"),
        ("ROCR_VISIBLE_DEVICES", "MIG-1,1", "cpu"),
        ("HIP_VISIBLE_DEVICES", "GPU-00000000000001fe", "rocm"),
        ("HIP_VISIBLE_DEVICES", "GPU-00000000000001FE", "cpu"),
        ("HIP_VISIBLE_DEVICES", "GPU-0000", "cpu"),
        ("HIP_VISIBLE_DEVICES", "0,0,1", "rocm"),
        ("HIP_VISIBLE_DEVICES", "0, 1", "cpu"),
    ],
)
def test_each_runtime_reads_its_list_of_gpus_in_its_own_way(host, stack, name, value, backend):
    host.amd(GFX1103, GFX90A)
    assert chosen(host, stack, **{name: value})[0] == backend


def test_the_override_of_one_node_comes_before_that_of_all(host, stack):
    host.amd(GFX1103, GFX1030)
    overrides = {"HSA_OVERRIDE_GFX_VERSION_2": "9.0.10", "HSA_OVERRIDE_GFX_VERSION": "11.0.0"}
    backend, reason = chosen(host, stack, **overrides)
    assert backend == "rocm" and "GPU 0 is gfx1100" in reason and "GPU 1 is gfx90a" in reason
    assert chosen(host, stack, HSA_OVERRIDE_GFX_VERSION_0="9.4.2")[0] == "cpu"


@pytest.mark.parametrize("value", ["", "gfx942", "9.4", "9.4.2.0"])
def test_an_override_that_is_no_version_stops_the_runtime(host, stack, value):
    host.amd(GFX942)
    backend, reason = chosen(host, stack, HSA_OVERRIDE_GFX_VERSION=value)
    assert backend == "cpu" and "is not a version" in reason


@pytest.fixture(scope="module")
def picky(calc, tmp_path_factory):
    calc.recipe("picky-rocm", toml='backend = { name = "rocm", targets = ["gfx11-generic"] }')
    calc.recipe("picky-cuda", toml='backend.name = "cuda"\ngpu.driver = 580')
    return export_to(calc, tmp_path_factory.mktemp("picky") / "tree", "picky-rocm", "picky-cuda")


@pytest.mark.parametrize(("gpu", "backend"), [(GFX1103, "rocm"), (110501, "rocm"), (120001, "cpu")])
def test_a_generic_target_suits_its_family(host, picky, gpu, backend):
    host.amd(gpu)
    assert chosen(host, picky)[0] == backend


def test_a_driver_that_is_too_old_means_the_cpu(host, picky):
    host.nvidia("9.0", driver="575.57.08")
    backend, reason = chosen(host, picky)
    assert backend == "cpu" and "the driver is version 575, and this build needs 580" in reason
    again = '. "$0"; . "$1/.store/choose"; store_choose; echo "$store_backend"'
    assert host.run("sh", "-c", again, picky / "init.sh", picky).stdout == "cpu\n"
    host.nvidia("9.0", driver="580.65")
    assert chosen(host, picky)[0] == "cuda"
