"""What --model-gpu chooses and refuses. test_catalogue/test_rocm.py runs ROCm on the model."""

from pathlib import Path

import pytest

from tests.support.exports import AWKWARD, export_to

SHOW = 'calcrun; cat "$HSA_MODEL_TOPOLOGY"/nodes/1/properties; test -f "$HSA_MODEL_LIB"'


def test_run_chooses_rocm_and_says_that_nothing_runs(calc):
    done = calc("run", "calc-stack", "--model-gpu", "gfx942", "--", "sh", "-c", SHOW)
    assert done.stdout.startswith("rocm rocm\ngfx_target_version 90402\n")
    assert "no instruction runs" in done.stderr


@pytest.mark.parametrize(
    ("target", "words"),
    [("gfx90a", "gfx90a cannot be modelled"), ("gfx1100", "calc-rocm has no code for gfx1100")],
)
def test_run_refuses_a_target_that_cannot_work(calc, target, words):
    assert words in calc("run", "calc-stack", "--model-gpu", target, "--", "true", code=2).stderr


def test_a_moved_export_has_the_model_too(calc, host, tmp_path):
    tree = export_to(calc, tmp_path / "tree", "calc-stack", "model-gpu").rename(tmp_path / AWKWARD)
    done = host.run(tree / "bin/model-gpu", "gfx942", "sh", "-c", SHOW, CUDA_VISIBLE_DEVICES="")
    assert done.stdout.startswith("rocm rocm\ngfx_target_version 90402\n")
    assert len(done.stderr.splitlines()) == 1
    assert host.run(tree / "bin/model-gpu", "gfx942", "--", "calcrun").stdout == "rocm rocm\n"
    unbuilt = host.run(tree / "bin/model-gpu", "gfx1100", "calcrun", code=2)
    assert "no code for gfx1100" in unbuilt.stderr and "gfx942" in unbuilt.stderr
    refused = host.run(tree / "bin/model-gpu", "gfx90a", "true", code=2).stderr
    offered = set(refused.partition("choose one of")[2].split())
    with calc.context() as context:
        assert offered == set(context.catalogue.recipe("model-gpu").versions["1"].gpu.targets)


def test_a_check_runs_on_the_model_with_the_variables_of_a_run(store):
    toml = """
        gpu.targets = ["gfx900", "gfx942"]
        run.environment.MODELLED_DATA = "$prefix/share"
        check.model-gpu = "gfx1100"
        check.script = 'echo "$MODEL_GPU, $GPU_TARGETS, $MODELLED_DATA"; false; true'
    """
    store.recipe("modelled", toml=toml)
    assert "gfx1100, gfx900 gfx942, /usr/share" in store("realise", "modelled", code=1).stderr


CACHES = [
    *("AMD_COMGR_CACHE_DIR", "MIOPEN_CUSTOM_CACHE_DIR", "MIOPEN_USER_DB_PATH", "TRITON_CACHE_DIR"),
    *("PYTORCH_KERNEL_CACHE_PATH", "PYTORCH_TUNABLEOP_FILENAME", "ROCFFT_RTC_CACHE_PATH"),
    *("TORCH_EXTENSIONS_DIR", "TORCHINDUCTOR_CACHE_DIR", "TUNED_CACHE"),
]


@pytest.mark.parametrize("way", ["run", "export"])
@pytest.mark.parametrize("top", ["HOME", "XDG_CACHE_HOME", "STORE_KERNEL_CACHE"])
def test_the_model_shares_no_cache_with_a_real_gpu(store, host, tmp_path, way, top):
    script = "mkdir $out/bin; install tuned $out/bin"
    files = {"tuned": f"#!/bin/sh\nprintenv {' '.join(CACHES)}\n"}
    store.recipe("tuned", script, files=files, toml='run.caches = ["TUNED_CACHE"]')
    given = dict.fromkeys(CACHES, "/real") | {"XDG_CACHE_HOME": "", top: str(host.folder / "a b")}
    if way == "run":
        store.env |= given
        done = store("run", "tuned", "--model-gpu", "gfx942", "--", "tuned")
    else:
        tree = export_to(store, tmp_path / "tree", "tuned", "model-gpu")
        done = host.run(tree / "bin/model-gpu", "gfx942", "tuned", **given)
    own = host.folder / "a b" / (".cache" if top == "HOME" else "") / "model-gpu/gfx942"
    assert [Path(line).parent for line in done.stdout.splitlines()] == [own] * len(CACHES)
    assert (own / "PYTORCH_KERNEL_CACHE_PATH").is_dir()


def test_with_no_writable_home_the_caches_are_temporary(store, host, tmp_path):
    model = (export_to(store, tmp_path / "tree", "model-gpu") / "bin/model-gpu", "gfx942")
    done = host.run(*model, "printenv", "MIOPEN_USER_DB_PATH", HOME="/usr")
    assert done.stdout.startswith("/dev/shm/model-gpu.")
    refused = host.run(*model, "true", HOME="/usr", TMPDIR="/usr", code=2)
    assert "set STORE_KERNEL_CACHE" in refused.stderr
