"""torch.compile and an OpenMP extension, on the CPU with the g++ on PATH."""

import os
import tempfile

import torch
from torch.utils.cpp_extension import load_inline

COUNT = """
int64_t count(int64_t size) {
    auto part = [](int64_t begin, int64_t end, int64_t) { return end - begin; };
    return at::parallel_reduce(0, size, 1, int64_t(0), part, std::plus<int64_t>());
}
"""

torch.set_num_threads(2)
x = torch.arange(1000000, dtype=torch.float64)
print(int(torch.compile(lambda x: (x * 2 + 1).sum(), fullgraph=True)(x)))
flags = ["-fopenmp", "-O0"]
built = tempfile.mkdtemp(dir=os.environ["HOME"])
extension = load_inline(
    "counter",
    COUNT,
    functions="count",
    extra_cflags=flags,
    extra_ldflags=flags,
    build_directory=built,
)
print(extension.count(1000000))
