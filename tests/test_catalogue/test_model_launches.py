"""What HIP finds on the modelled GPUs, and which launches they refuse."""

import subprocess

import pytest

from tests.test_catalogue.rocm import BOTH_GPUS, add_test_recipes, launch_sizes, project_store

pytestmark = pytest.mark.large
ABORTED = -6


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    store = project_store(tmp_path_factory.mktemp("launches"), *BOTH_GPUS)
    add_test_recipes(store)
    return [store.realise(name) for name in ("launches", "model-gpu")]


@pytest.fixture
def run(paths, tmp_path):
    def start(gpu, program, *words, code=0, **variables):
        command = [paths[1] / "bin/model-gpu", gpu, paths[0] / "bin" / program, *map(str, words)]
        variables |= {"HOME": tmp_path, "MODEL_GPU_SIZES_LOG": tmp_path / "sizes"}
        done = subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done

    return start


@pytest.mark.parametrize(
    ("gpu", "described"),
    [
        ("gfx942", "gfx942:sramecc+:xnack- warp=64 processors=304 GiB=192 shared=65536"),
        # HIP counts the 96 compute units of a W7900 in pairs.
        ("gfx1100", "gfx1100 warp=32 processors=48 GiB=48 shared=65536"),
    ],
)
def test_a_model_has_the_features_of_its_gpu(run, gpu, described):
    assert run(gpu, "launches", "describe").stdout.strip() == described


@pytest.mark.parametrize("gpu", ["gfx942", "gfx1100"])
def test_a_model_takes_large_copies(run, gpu):
    run(gpu, "launches", "copies", 5_000_001)


@pytest.mark.parametrize(("gpu", "warp"), [("gfx942", 64), ("gfx1100", 32)])
def test_the_log_has_the_sizes_of_each_launch(run, tmp_path, gpu, warp):
    run(gpu, "launches", "warps", MODEL_GPU_LOG="names")
    bounded, tiled, _ = launch_sizes(tmp_path / "sizes")
    assert (bounded.grid, bounded.block, bounded.max_threads) == ((5, 3, 1), (warp, 2, 1), 128)
    assert (tiled.shared, tiled.static_shared, tiled.warp) == (32868, 32768, warp)
    assert (tmp_path / "names").read_text() == "bounded\ntiled\nspilled\n"


def test_hip_refuses_a_block_beyond_the_launch_bounds(run):
    run("gfx1100", "launches", "threads", 128)
    assert "hipErrorLaunchFailure" in run("gfx1100", "launches", "threads", 129, code=1).stderr


def test_too_much_shared_memory_ends_the_process(run):
    words = "error: bad launch of tiled: a block needs 65540 bytes of shared memory"
    run("gfx942", "launches", "shared", 32768)
    assert words in run("gfx942", "launches", "shared", 32772, code=ABORTED).stderr
    assert words in run("gfx942", "launches", "shared", 32772, MODEL_GPU_KEEP_GOING="1").stderr


@pytest.mark.parametrize(
    ("threads", "shared", "warp", "words"),
    [
        (64, 256, 64, None),
        (128, 256, 64, "128 threads, and it was compiled for at most 64"),
        (32, 256, 64, "32,1,1, and it was compiled for exactly 64,1,1"),
        (64, 0, 64, "gets 0 bytes of shared memory, and it was compiled for 256"),
        (64, 256, 32, "compiled for warps of 32 threads, and this GPU's have 64"),
    ],
)
def test_a_launch_is_held_against_the_metadata(run, paths, tmp_path, threads, shared, warp, words):
    # No compiler makes code with warps of 32 for gfx942.
    code, key = (paths[0] / "share/exact.co").read_bytes(), b".wavefront_size"
    (tmp_path / "exact.co").write_bytes(code.replace(key + bytes([64]), key + bytes([warp])))
    done = run("gfx942", "dispatch", "exact.co", threads, shared, code=ABORTED if words else 0)
    assert words in done.stderr if words else len(launch_sizes(tmp_path / "sizes")) == 1
