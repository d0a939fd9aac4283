"""Run torch's own operator list on the modelled GPU, and print each operator's outcome as JSON.

An operator that reads a result back gets noise from the model, and may raise, crash or never end.
So the operators run in a child, which is started again after the one that stopped it.
Usage: operators.py [--device DEVICE] [NAME...]. `--device cpu` only tries this script.
"""

import argparse
import contextlib
import faulthandler
import itertools
import json
import re
import subprocess
import sys

SAMPLES = 3
# Many operators' first samples are empty.
MOST_SAMPLES = 100
SECONDS = 300
# What torch and ROCm say when they cannot find, compile or load a kernel.
NO_KERNEL = re.compile(
    r"hiprtc|comgr|code object|no kernel image|invalid device function|named symbol not found"
    r"|shared object init|Failed to load|Cannot read|TensileLibrary|miopenStatus|error: .*\n.*\^"
    r"|(HIP|CU|ROC)(BLAS|SPARSE|SOLVER|FFT|RAND)_(STATUS_)?(NOT_SUP|INTERNAL|EXEC|ARCH)",
    re.IGNORECASE,
)


def failed(text, otherwise):
    if "error: bad launch of" in text:
        otherwise = "bad-launch"
    return ["no-kernel" if NO_KERNEL.search(text) else otherwise, text.strip()[-1000:]]


def why_no_launch(op, device, dtype):
    """What the operator comes down to, leaving out ATen's views, which move no data."""
    from torch.utils._python_dispatch import TorchDispatchMode

    called = set()

    class Record(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if not function.is_view:
                called.add(function.overloadpacket.__name__)
            return function(*args, **(kwargs or {}))

    if not (samples := list(itertools.islice(op.sample_inputs(device, dtype), MOST_SAMPLES))):
        return "it has no samples, as they are chosen by results that are read back"
    with Record(), contextlib.suppress(RuntimeError):
        for sample in samples:
            op(sample.input, *sample.args, **sample.kwargs)
    return f"it calls only {', '.join(sorted(called))}" if called else "it moves no data"


def outcome(op, device):
    import torch
    import torch_self_test

    launches = torch_self_test.launches if device != "cpu" else lambda: 0
    if not (supported := op.supported_dtypes(device)):
        return ["no-launch", f"it has no type for {device}"]
    # Some kernels are compiled at run time only for complex numbers or integers.
    wanted = [t for t in (torch.float32, torch.complex64, torch.int64) if t in supported]
    count, errors = 0, []
    for dtype in wanted or [min(supported, key=str)]:
        try:
            for number, sample in enumerate(op.sample_inputs(device, dtype)):
                if number >= (SAMPLES if count else MOST_SAMPLES):
                    break
                before = launches()
                op(sample.input, *sample.args, **sample.kwargs)
                count += launches() - before
        except Exception as error:
            errors.append(failed(f"{dtype}: {type(error).__name__}: {error}", "raised"))
    if errors:
        # "no-kernel" sorts first.
        return min(errors)
    return ["launched", count] if count else ["no-launch", why_no_launch(op, device, dtype)]


def child(args):
    from torch.testing._internal.common_methods_invocations import op_db

    ops = [op for op in op_db if not args.names or op.name in args.names]
    for op in ops[args.skip :]:
        print("\nstart", json.dumps(op.full_name), flush=True)
        print(f"\nstart {op.full_name}", file=sys.stderr, flush=True)
        faulthandler.dump_traceback_later(SECONDS, exit=True)
        print("\nend", json.dumps(outcome(op, args.device)), flush=True)
    print("\ndone null", flush=True)


def parent():
    rows = []
    while True:
        command = [sys.executable, *sys.argv, "--skip", str(len(rows))]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        lines = re.findall(r"^(start|end|done) (.*)$", done.stdout, re.MULTILINE)
        if not lines:
            sys.exit(done.stderr)
        last_words = done.stderr.rpartition("\nstart ")[2]
        for word, text in lines:
            if word == "start":
                rows.append([json.loads(text), *failed(last_words, "stopped")])
            elif word == "end":
                rows[-1][1:] = json.loads(text)
            else:
                return rows


parser = argparse.ArgumentParser()
parser.add_argument("names", nargs="*")
# With no number, one of torch's samples is invalid.
parser.add_argument("--device", default="cuda:0")
parser.add_argument("--skip", type=int)
arguments = parser.parse_args()
if arguments.skip is None:
    print(json.dumps(parent()))
else:
    child(arguments)
