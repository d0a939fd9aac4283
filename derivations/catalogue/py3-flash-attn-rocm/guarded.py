"""The entry points of the Triton kernels, which refuse a call that they would answer wrongly.

The functions of `interface_fa` take every argument of FlashAttention, and ignore several of them.
They check few shapes and no lengths, and so read and write outside the tensors of a wrong call.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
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


def mismatch(given: dict[str, Any]) -> str | None:
    """Return the rule that the shapes, types or devices of the tensors break."""
    q, k, v = given["q"], given.get("k_cache", given["k"]), given.get("v_cache", given["v"])
    new = [given["k"], given["v"]] if "k_cache" in given else []
    present = [k, v, *filter(torch.is_tensor, new)]
    dimensions = 3 if "cu_seqlens_q" in given else 4
    if any(tensor.dim() != dimensions for tensor in (q, *present)):
        return f"queries, keys and values must have {dimensions} dimensions"
    if any((tensor.dtype, tensor.device) != (q.dtype, q.device) for tensor in present):
        return "queries, keys and values must have one type and one device"
    if k.shape != v.shape or k.shape[-1] != q.shape[-1]:
        return "keys and values must have one shape, and the head size of the queries"
    if q.shape[-2] % k.shape[-2]:
        return "the number of the keys' heads must divide that of the queries' heads"
    if "cu_seqlens_q" in given:
        same = given["cu_seqlens_q"].shape == given["cu_seqlens_k"].shape
        return None if same else "cu_seqlens_q and cu_seqlens_k must have one length"
    if not new:
        return None if len(k) == len(q) else "queries and keys must have one batch size"
    rows = k if given["cache_batch_idx"] is None else given["cache_batch_idx"]
    if any(each is not None and len(each) < len(q) for each in (rows, given["cache_seqlens"])):
        return "the cache, cache_seqlens and cache_batch_idx must cover the batch of the queries"
    shapes = {None if tensor is None else tensor.shape for tensor in new}
    if len(shapes) > 1 or any(s and (s[0], s[2:]) != (len(q), k.shape[2:]) for s in shapes):
        return "k and v must have one shape, the batch of the queries and the heads of the cache"
    return None


def bounded_values(given: dict[str, Any]) -> Iterator[tuple[torch.Tensor, int, str]]:
    """Yield each tensor of positions, the largest value that it may hold, and what more means."""
    if "cu_seqlens_q" in given:
        for x in "qk":
            starts, longest = given[f"cu_seqlens_{x}"], given[f"max_seqlen_{x}"]
            yield starts, len(given[x]), f"cu_seqlens_{x} points outside {x}"
            yield starts.diff(), longest, f"a length is negative or over max_seqlen_{x}"
    if (used := given.get("cache_seqlens")) is not None:
        room = given["k_cache"].shape[1] - (0 if given["k"] is None else given["k"].shape[1])
        yield used[: len(given["q"])], room, "cache_seqlens and the new keys do not fit the cache"
    if (rows := given.get("cache_batch_idx")) is not None:
        yield rows, len(given["k_cache"]) - 1, "cache_batch_idx points outside the cache"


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
        if rule := mismatch(given):
            tensors = {name: given.get(name) for name in ("q", "k", "v", "k_cache", "v_cache")}
            found = [f"{n} {list(t.shape)} {t.dtype}" for n, t in tensors.items() if t is not None]
            raise ValueError(f"In FlashAttention, {rule}. It was given {', '.join(found)}.")
        for values, largest, fault in bounded_values(given):
            # Reading the values would wait for the GPU, and could not be captured in a graph.
            torch._assert_async(((values >= 0) & (values <= largest)).all(), fault)
        # Triton launches on the current GPU, wherever the tensors are.
        with torch.cuda.device_of(given["q"]):
            return function(*arguments, **keywords)

    return call


fwd = guarded(interface_fa.fwd)
bwd = guarded(interface_fa.bwd)
varlen_fwd = guarded(interface_fa.varlen_fwd)
varlen_bwd = guarded(interface_fa.varlen_bwd)
fwd_kvcache = guarded(interface_fa.fwd_kvcache)
