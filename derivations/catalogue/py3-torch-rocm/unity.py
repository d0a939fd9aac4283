"""Compile the sources on each line of unity.txt as one file.

Most of torch's sources take longer to read their headers than to compile their own code.
"""

import sys
from pathlib import Path

# Each source sets these for itself, to forbid headers that its neighbour may need.
RESET = "".join(
    f"#undef {name}\n"
    for name in ("TORCH_ASSERT_NO_OPERATORS", "TORCH_ASSERT_ONLY_METHOD_OPERATORS")
)
UNGUARDED = (
    "aten/src/ATen/hip/ApplyGridUtils.cuh",
    "aten/src/ATen/native/hip/CuFFTPlanCache.h",
    "aten/src/ATen/native/hip/Randperm.cuh",
    "aten/src/ATen/native/hip/SortingRadixSelect.cuh",
    "torch/csrc/jit/runtime/graph_iterator.h",
    "torch/csrc/utils/python_raii.h",
)

for header in map(Path, UNGUARDED):
    header.write_text(f"#pragma once\n{header.read_text()}")

for line in Path(sys.argv[1]).read_text().splitlines():
    if line.startswith("#"):
        continue
    folder, *names = line.split()
    for name in names:
        source = Path(folder, name)
        # With #line, messages name the source as torch has it.
        line_one = f'#line 1 "{source.resolve()}"\n'
        Path(f"{source}.part").write_bytes(line_one.encode() + source.read_bytes())
        source.unlink()
        # CMake finds HIP sources by a pattern, and the others by name.
        if source.suffix != ".hip":
            source.touch()
    Path(folder, names[0]).write_text("".join(f'{RESET}#include "{n}.part"\n' for n in names))
