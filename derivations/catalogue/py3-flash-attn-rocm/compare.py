"""Compare FlashAttention with plain attention in float64, forward and backward.

With `--device cpu`, Triton's interpreter runs the kernels. Exits with 1 if a case fails.
"""

import argparse
import os
import random
import sys
import warnings
from functools import partial

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("cases", nargs="*")
parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
parser.add_argument("--types", default="float16", help="the interpreter lacks bfloat16")
parser.add_argument("--random", type=int, default=0, help="add so many cases of random shapes")
ARGS = parser.parse_args()
if ARGS.device == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"
random.seed(1)
RANDOM_STATE = random.getstate()

import flash_attn  # noqa: E402
import torch  # noqa: E402
import triton  # noqa: E402

# The largest error of any element, as a share of the tensor's largest element.
# NVIDIA's GPUs multiply float32 with the 10 bits of float16.
TOLERANCE = {torch.float32: 1e-2, torch.float16: 1e-2, torch.bfloat16: 4e-2}


def adapt_to_the_interpreter():
    for name in ("forward", "backward", "varlen_forward", "varlen_backward"):
        operator = getattr(flash_attn.flash_attn_interface, f"_flash_attn_{name}")
        operator.register_kernel("cpu")(operator._init_fn)
    # These are hints for the compiler, which the interpreter would pass to the kernel.
    triton.runtime.interpreter.RESERVED_KWS += ["waves_per_eu", *triton.Config({}).all_kwargs()]
    # NumPy warns of the NaNs in rows that the kernels then leave out.
    warnings.simplefilter("ignore", RuntimeWarning)


def adapt_to_nvidia():
    """Drop a hint that only Triton's compiler for AMD knows."""
    run = triton.JITFunction.run
    triton.JITFunction.run = lambda *words, waves_per_eu=None, **options: run(*words, **options)


def plain(q, k, v, causal=False, slopes=None, keep=1):
    """One sequence, as (token, head, element). Returns the output and the log-sum-exp."""
    k, v = (x.repeat_interleave(q.shape[1] // k.shape[1], 1) for x in (k, v))
    scores = torch.einsum("qhd,khd->hqk", q, k) * q.shape[-1] ** -0.5
    ahead = (torch.arange(len(k)) - torch.arange(len(k) - len(q), len(k))[:, None]).to(q.device)
    if slopes is not None:
        scores = scores - slopes[:, None, None] * ahead.abs()
    seen = (ahead <= 0) | (not causal)
    scores = scores.masked_fill(~seen, -1e30)
    weights = scores.softmax(-1) * seen * keep
    return torch.einsum("hqk,khd->qhd", weights, v), scores.logsumexp(-1) * seen.any(-1)


def error_of(found, expected):
    errors = []
    for a, b in zip(found, expected, strict=True):
        assert a.shape == b.shape, f"the shape is {a.shape}, and not {b.shape}"
        errors.append((a - b).abs().max() / b.abs().max().clamp(min=0.1))
    return torch.stack(errors).max().item()


def gradients(function, inputs, weights):
    inputs = [x.detach().requires_grad_() for x in inputs]
    out, *others = function(*inputs)
    return [out, *others, *torch.autograd.grad(out, inputs, weights.to(out.dtype))]


def compare(fused, reference, inputs, weights):
    expected = gradients(reference, [x.double() for x in inputs], weights)
    return error_of(gradients(fused, inputs, weights), expected)


def noise(dtype, *shape):
    return torch.randn(shape).to(ARGS.device, dtype)


def batch(dtype, queries=150, keys=150, heads=(2, 2), size=32, causal=False, **options):
    """`transposed` names the tensors whose heads come first in memory, as in transformers."""
    shapes = {"q": (queries, heads[0]), "k": (keys, heads[1]), "v": (keys, heads[1])}
    tensors = {name: noise(dtype, 2, *shape, size) for name, shape in shapes.items()}
    tensors["weights"] = noise(dtype, *tensors["q"].shape)
    for name in options.get("transposed", ()):
        tensors[name] = tensors[name].transpose(1, 2).contiguous().transpose(1, 2)
    q, k, v, weights = tensors.values()
    if shift := options.get("shift"):
        q[..., 0], k[..., 0] = shift, -shift
    slopes = torch.rand(heads[0]).to(ARGS.device) / 4 if options.get("alibi") else None

    def fused(*inputs):
        more = {"alibi_slopes": slopes, "return_attn_probs": True}
        return flash_attn.flash_attn_func(*inputs, causal=causal, **more)[:2]

    def reference(*inputs):
        results = [plain(*row, causal, slopes) for row in zip(*inputs, strict=True)]
        return [torch.stack(parts) for parts in zip(*results, strict=True)]

    return compare(fused, reference, (q, k, v), weights)


def lengths(dtype, queries, keys, heads=(2, 1), size=32, causal=False):
    q, weights = (noise(dtype, sum(queries), heads[0], size) for _ in range(2))
    k, v = (noise(dtype, sum(keys), heads[1], size) for _ in range(2))
    starts = [torch.tensor([0, *each]).cumsum(0).int().to(q.device) for each in (queries, keys)]

    def fused(*inputs):
        words = (*inputs, *starts, max(queries), max(keys))
        return flash_attn.flash_attn_varlen_func(*words, causal=causal, return_attn_probs=True)[:2]

    def reference(q, k, v):
        rows = zip(q.split(queries), k.split(keys), v.split(keys), strict=True)
        outs, sums = zip(*(plain(*row, causal) for row in rows), strict=True)
        return torch.cat(outs), torch.cat(sums, 1)

    return compare(fused, reference, (q, k, v), weights)


def packed(dtype):
    def fused(qkv):
        return [flash_attn.flash_attn_qkvpacked_func(qkv, causal=True)]

    def reference(qkv):
        return [plain(*qkv[0].unbind(1), causal=True)[0][None]]

    return compare(fused, reference, [noise(dtype, 1, 70, 3, 2, 32)], noise(dtype, 1, 70, 2, 32))


def dropout(dtype, causal=False):
    q, k, v, weights = (noise(dtype, 1, 150, 2, 32) for _ in range(4))

    def call(*inputs, seed=None, **options):
        if seed:
            torch.manual_seed(seed)
        return flash_attn.flash_attn_func(*inputs, 0.25, causal=causal, **options)

    scores = call(q, k, v, seed=7, return_attn_probs=True)[2][0]
    assert 0.23 < (scores < 0).sum() / (scores != 0).sum() < 0.27, "the wrong share is dropped"
    assert not torch.equal(call(q, k, v), call(q, k, v)), "two calls drop the same scores"

    def reference(q, k, v):
        return [plain(q[0], k[0], v[0], causal, keep=(scores > 0) / 0.75)[0][None]]

    return compare(lambda *inputs: [call(*inputs, seed=7)], reference, (q, k, v), weights)


def cache(dtype, used=(70, 0, 190), new=2, size=40, causal=True, spare=9):
    """Decoding, from a cache whose unused part holds NaN."""
    q, k, v = (noise(dtype, len(used), new, heads, size) for heads in (2, 1, 1))
    caches = [noise(dtype, len(used), max(used) + new + spare, 1, size) for _ in range(2)]
    expected = []
    for row, count in enumerate(used):
        whole = [
            torch.cat([old[row, :count], x[row]]) for old, x in zip(caches, (k, v), strict=True)
        ]
        expected.append(plain(*(x.double() for x in (q[row], *whole)), causal))
        for old in caches:
            old[row, count:] = torch.nan
    counts = torch.tensor(used).int().to(q.device)
    found = flash_attn.flash_attn_with_kvcache(
        q, *caches, k, v, cache_seqlens=counts, causal=causal, return_softmax_lse=True
    )
    return error_of(found, [torch.stack(parts) for parts in zip(*expected, strict=True)])


def require_error(kind, text, function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except kind as error:
        assert text in str(error), error
    else:
        raise AssertionError(f"{function.__name__} did not say {text!r}")


def refusals(dtype):
    x = noise(dtype, 1, 20, 1, 32)
    starts, zero = (torch.tensor(each).int().to(x.device) for each in ([0, 20], [0]))
    fixed = partial(flash_attn.flash_attn_func, x, x, x)
    varlen = partial(flash_attn.flash_attn_varlen_func, *[x[0]] * 3, starts, starts, 20, 20)
    decode = partial(flash_attn.flash_attn_with_kvcache, x, x, x)
    calls = [partial(decode, cache_leftpad=zero)]
    calls += [partial(function, block_table=zero[None]) for function in (varlen, decode)]
    for options in ({"window_size": (18, -1)}, {"window_size": (-1, 18)}, {"softcap": 30.0}):
        calls += [partial(function, **options) for function in (fixed, varlen, decode)]
    for call in calls:
        (name,) = call.keywords
        require_error(NotImplementedError, name, call.func, *call.args, **call.keywords)
    # A window that hides nothing needs no support.
    return error_of([fixed(window_size=(19, 19))[0]], plain(*[x[0].double()] * 3)[:1])


def wrong_shapes(dtype):
    one, two, heads = (noise(dtype, n, 16, h, 32) for n, h in ((1, 2), (2, 2), (1, 3)))
    decode = flash_attn.flash_attn_with_kvcache
    for function in (flash_attn.flash_attn_func, decode):
        require_error(ValueError, "batch", function, two, one, one)
        require_error(ValueError, "must divide", function, heads, one, one)
        require_error(ValueError, "one shape", function, one, one, one[:, :8])
        require_error(ValueError, "one type", function, one, one, one.double())
    require_error(ValueError, "k and v", decode, one, one, one, one, cache_seqlens=0)
    require_error(ValueError, "k and v", decode, one, one, one, heads, heads, cache_seqlens=0)
    return 0


def wrong_lengths(dtype):
    """On a GPU these abort the process, so they are always tried on the CPU."""
    guarded = flash_attn.flash_attn_interface.flash_attn_gpu
    x, new = torch.zeros(1, 16, 2, 32, dtype=dtype), torch.ones(1, 1, 2, 32, dtype=dtype)
    decode = flash_attn.flash_attn_with_kvcache
    require_error(RuntimeError, "do not fit", decode, new, x, x, new, new, cache_seqlens=16)
    require_error(RuntimeError, "outside", decode, new, x, x, cache_batch_idx=torch.ones(1).int())
    for end, longest, text in ((17, 17, "outside"), (16, 15, "over max_seqlen")):
        starts = torch.tensor([0, end]).int()
        names = ("cu_seqlens_q", "cu_seqlens_k", "max_seqlen_q", "max_seqlen_k")
        given = dict(zip(names, (starts, starts, longest, longest), strict=True))
        given |= {"window_size_left": -1, "window_size_right": -1, "softcap": 0}
        require_error(RuntimeError, text, guarded.varlen_fwd, *[x[0]] * 3, **given)
    return x.abs().max().item()


def untouched(dtype):
    assert random.getstate() == RANDOM_STATE, "Python's random numbers were seeded"
    return 0


CASES = {
    "full": batch,
    "causal": partial(batch, causal=True),
    "grouped": partial(batch, heads=(4, 2)),
    "grouped-causal": partial(batch, heads=(4, 2), causal=True),
    "fewer-queries": partial(batch, queries=3, keys=200, causal=True),
    "more-queries": partial(batch, queries=150, keys=70, size=40, causal=True),
    "transposed-gradient": partial(batch, queries=40, keys=40, transposed=["weights"]),
    "transposed-keys": partial(batch, queries=40, keys=40, causal=True, transposed=["q", "k"]),
    "transposed-values": partial(batch, queries=40, keys=40, transposed=["v"]),
    "negative-scores": partial(batch, queries=40, keys=40, shift=10),
    "alibi": partial(batch, queries=40, keys=70, alibi=True),
    "lengths": partial(lengths, queries=(70, 1, 140), keys=(70, 1, 140)),
    "lengths-causal": partial(lengths, queries=(64, 9, 140), keys=(1, 30, 70), causal=True),
    "packed": packed,
    "dropout": dropout,
    "dropout-causal": partial(dropout, causal=True),
    "cache": cache,
    "cache-full": partial(cache, size=32, causal=False),
    "cache-to-the-end": partial(cache, used=(30, 3), spare=0),
    "refusals": refusals,
    "wrong-shapes": wrong_shapes,
    "wrong-lengths": wrong_lengths,
    "random-state": untouched,
}


def random_case(seed):
    chance = random.Random(seed)

    def length():
        near_a_block = chance.randint(1, 8) * 64 + chance.randint(-1, 1)
        return chance.choice([chance.randint(2, 40), chance.randint(2, 1500), near_a_block])

    options = {"size": chance.choice([40, 64, 128]), "causal": chance.random() < 0.6}
    queries = [length() for _ in range(3)]
    keys = chance.choice([queries, [length() for _ in range(3)]])
    if seed % 5 == 0:
        return partial(cache, used=keys, new=chance.choice([1, 20]), **options)
    options["heads"] = chance.choice([(4, 4), (6, 2)])
    if seed % 2:
        return partial(lengths, queries=queries, keys=keys, **options)
    options["transposed"] = chance.sample(["q", "k", "v", "weights"], chance.randint(0, 4))
    return partial(batch, queries=queries[0], keys=keys[0], **options)


def main():
    if ARGS.device == "cpu":
        adapt_to_the_interpreter()
    elif torch.version.cuda:
        adapt_to_nvidia()
    cases = {name: CASES[name] for name in ARGS.cases or CASES}
    cases |= {f"random-{seed}": random_case(seed) for seed in range(ARGS.random)}
    failed = False
    for type_name in ARGS.types.split(","):
        dtype = getattr(torch, type_name)
        for name, case in cases.items():
            torch.manual_seed(0)
            try:
                error = case(dtype)
                assert error <= TOLERANCE[dtype], f"differs by {error:.1e}"
                verdict = f"ok {error:.1e}"
            except Exception as error:
                verdict, failed = f"FAILED {type(error).__name__}: {error}", True
            print(name, type_name, verdict, flush=True)
    sys.exit(failed)


main()
