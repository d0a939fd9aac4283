"""The operators of one ROCm torch on GPUs with both warp sizes. These tests need only the torch."""

import json
from collections import Counter

import pytest

from tests.test_catalogue import rocm
from tests.test_catalogue.rocm import SCRIPTS, WARPS, on_model

pytestmark = [pytest.mark.hours, pytest.mark.parametrize("gpu", WARPS)]
# Of the 694 operators in op_db. The others move no data, or depend on results that they read back.
LAUNCHING_ON_GFX942 = 606


def expected_sizes(warp):
    """Each case of warp_sizes.py, with a kernel that it launches and the sizes which that needs.

    They follow from how each kernel's own code indexes threads and shared memory. `dynamic` is the
    shared memory that the host adds, which is mostly one float for each warp of a block.
    """
    return [
        ("softmax", "softmax_warp_forward", {"block": (warp, 128 // warp, 1)}),
        ("softmax", "softmax_warp_backward", {"block": (warp, 128 // warp, 1)}),
        ("long-softmax", "cunn_SoftMaxForward", {"dynamic": 4 * 1024 // warp}),
        ("aligned-softmax", "cunn_SoftMaxForwardSmem", {"dynamic": 4 * (2048 + 1024 // warp)}),
        ("layer-norm", "vectorized_layer_norm_kernel", {"block": (warp, 256 // warp, 1)}),
        ("layer-norm", "layer_norm_grad_input_kernel", {"dynamic": 4 * 256 // warp}),
        ("layer-norm", "cuComputePartGradGammaBeta", {"block": (warp, 4, 1)}),
        ("layer-norm", "cuComputeGradGammaBeta", {"block": (warp, 8, 1)}),
        ("group-norm", "RowwiseMomentsCUDAKernel", {"block": (warp, 1, 1)}),
        ("embedding", "embedding_backward_feature_kernel", {"block": (warp, 16, 1)}),
        ("index", "indexing_backward_kernel", {"block": (warp, 4, 1)}),
        ("sum", "reduce_kernel", {"block": (warp, 512 // warp, 1)}),
        ("kthvalue", "gatherKthValue", {"block": (warp, 1, 1)}),
        ("topk", "gatherTopK", {"block": (warp, 1, 1)}),
        ("depthwise", "conv_depthwise2d_grad_weight_kernel", {"block": (2 * warp, 1, 1)}),
        ("repeat", "compute_cuda_kernel", {"grid": (1024 * warp // 512, 1, 1)}),
    ]


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    store = rocm.project_store(directory := tmp_path_factory.mktemp("torch"), *rocm.BOTH_GPUS)
    rocm.add_test_recipes(store)
    return rocm.moved_export(store, directory, "py3-torch-rocm", "py3-expecttest", "model-gpu")


def test_host_code_launches_with_the_warp_size_of_the_gpu(stack, gpu):
    (logs := stack[1].folder / gpu).mkdir()
    on_model(*stack, "python3", SCRIPTS / "warp_sizes.py", "cuda", logs, gpu=gpu)
    wrong = []
    for case, kernel, sizes in expected_sizes(WARPS[gpu]):
        launches = rocm.launch_sizes(logs / case)
        found = [launch for launch in launches if kernel in launch.name]
        wanted = (sizes | {"warp": WARPS[gpu]}).items()
        if not found or any(getattr(one, key) != size for one in found for key, size in wanted):
            wrong.append(f"{case}: {kernel} needs {sizes}, but it launched {found or launches}")
    assert not wrong, "\n".join(wrong)


def test_no_operator_lacks_a_kernel_or_launches_one_badly(stack, gpu):
    rows = json.loads(on_model(*stack, "python3", SCRIPTS / "operators.py", gpu=gpu))
    counts = Counter(state for _, state, _ in rows)
    print(counts, *(row for row in rows if row[1] != "launched"), sep="\n")
    assert not [row for row in rows if row[1] in ("no-kernel", "bad-launch")]
    assert counts["launched"] >= (LAUNCHING_ON_GFX942 if gpu == "gfx942" else len(rows) / 2)
