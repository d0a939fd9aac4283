"""The entry points of the Triton kernels, which refuse a call that they would answer wrongly.

The functions of `interface_fa` take every argument of FlashAttention, and ignore several of them.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch

from . import interface_fa

TYPES = (torch.float16, torch.bfloat16, torch.float32)
# The kernels compute offsets in 32 bits.
LARGEST_OFFSET = 2**31 - 1
IGNORED = {
    "block_table": "a paged cache (block_table)",
    "block_table_": "a paged cache (block_table)",
    "cache_leftpad": "padding on the left (cache_leftpad)",
    "leftpad_k": "padding on the left (leftpad_k)",
    "seqused_k": "partly used keys (seqused_k)",
}


def window_hides_keys(given: dict[str, Any]) -> bool:
    if "max_seqlen_q" in given:
        queries, keys = given["max_seqlen_q"], given["max_seqlen_k"]
    else:
        queries, keys = given["q"].shape[1], given.get("k_cache", given["k"]).shape[1]
    left, right = given["window_size_left"], given["window_size_right"]
    return 0 <= left < keys - 1 or (0 <= right < queries - 1 and not given["causal"])


def last_offset(tensor: torch.Tensor) -> int:
    return sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))


def unsupported(given: dict[str, Any]) -> str | None:
    """Return what the kernels lack for a call with these arguments."""
    if given["q"].dtype not in TYPES:
        return f"the type {given['q'].dtype}"
    if window_hides_keys(given):
        return "a sliding window that is shorter than the sequence (window_size)"
    if given["softcap"] > 0:
        return "capped scores (softcap)"
    for name, value in given.items():
        if name in IGNORED and value is not None:
            return IGNORED[name]
        if torch.is_tensor(value) and max(value.numel() - 1, last_offset(value)) > LARGEST_OFFSET:
            return f"a tensor that spans more than 2**31 elements ({name})"
    return None


def guarded(function: Callable[..., Any]) -> Callable[..., Any]:
    names = list(inspect.signature(function).parameters)

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        given = dict(zip(names, arguments, strict=False)) | keywords
        if lacking := unsupported(given):
            raise NotImplementedError(
                f"FlashAttention's Triton kernels for AMD do not support {lacking}. "
                'Use plain attention here; in transformers, that is attn_implementation="eager".'
            )
        # Triton launches on the current GPU, wherever the tensors are.
        with torch.cuda.device_of(given["q"]):
            return function(*arguments, **keywords)

    return call


fwd = guarded(interface_fa.fwd)
bwd = guarded(interface_fa.bwd)
varlen_fwd = guarded(interface_fa.varlen_fwd)
varlen_bwd = guarded(interface_fa.varlen_bwd)
fwd_kvcache = guarded(interface_fa.fwd_kvcache)
