"""Use FlashAttention on the modelled GPU, and print what was measured as JSON."""

import json
import sys

import flash_attn
import torch
from torch_self_test import Attention, flash_attention


def peak(function, x):
    """The bytes that a forward and a backward pass allocate, beyond their input."""
    x.grad = None
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    function(x).sum().backward()
    torch.cuda.synchronize()
    return torch.cuda.max_memory_allocated() - before


def memory():
    # With one head, plain attention takes only a few gigabytes.
    x = torch.empty(1, 16384, 3, 64, dtype=torch.bfloat16, device="cuda", requires_grad=True)
    plain = Attention(heads=(1, 1, 1))
    return {
        "flash": peak(flash_attention(plain, x), x),
        "dropout": peak(lambda x: flash_attn.flash_attn_func(*x.split(1, 2), dropout_p=0.1), x),
        "plain": peak(plain, x),
    }


def llama():
    import transformers

    sizes = {"vocab_size": 64, "hidden_size": 256, "intermediate_size": 64, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(num_attention_heads=4, num_key_value_heads=2, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(
        config, attn_implementation="flash_attention_2", dtype=torch.bfloat16
    ).cuda()
    # With a mask, or a batch of one, transformers would read a result back.
    tokens = torch.randint(64, (2, 100)).cuda()
    model(tokens, labels=tokens).loss.backward()
    torch.cuda.synchronize()
    return model.config._attn_implementation


print(json.dumps({"memory": memory, "llama": llama}[sys.argv[1]]()))
