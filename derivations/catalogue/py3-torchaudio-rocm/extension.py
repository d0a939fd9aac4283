"""The libraries that torchaudio's setup.py builds, in place of its own CMake build.

That build compiles no GPU code for ROCm. Here torch translates the CUDA kernels of lfilter and
forced_align. Those of rnnt_loss are left out: they take a warp to have 32 threads, and would give
wrong results on a GPU that has 64.
"""

from pathlib import Path

from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDAExtension

SOURCES = Path("src/libtorchaudio")
CPU = ["overdrive.cpp", "forced_align/**/*.cpp", "rir/*.cpp", "rnnt/**/*.cpp"]
GPU = ["iir_cuda.cu", "forced_align/gpu/compute.cu"]

# setup.py asks for its build command by this name.
CMakeBuild = BuildExtension.with_options(no_python_abi_suffix=True)


def text_of(*patterns: str) -> str:
    """Join source files, since torch's headers take most of each file's time."""
    return "\n".join(file.read_text() for each in patterns for file in sorted(SOURCES.glob(each)))


def written(name: str, text: str) -> str:
    Path("src", name).write_text(text)
    return f"src/{name}"


def get_ext_modules() -> list:
    operators = CUDAExtension("torchaudio.lib.libtorchaudio", [written("gpu.cu", text_of(*GPU))])
    # Added afterwards, so that it is not translated. Only lfilter may see USE_CUDA.
    cpu = f"{text_of(*CPU)}\n#define USE_CUDA\n{text_of('lfilter.cpp')}"
    operators.sources.append(written("cpu.cpp", cpu))
    bindings = written("bindings.cpp", text_of("utils.cpp", "pybind/pybind.cpp"))
    modules = [operators, CppExtension("torchaudio.lib._torchaudio", [bindings])]
    for module in modules:
        module.include_dirs.append(str(SOURCES.parent.resolve()))
        module.define_macros += [("INCLUDE_ALIGN", None), ("INCLUDE_RIR", None)]
        module.extra_compile_args = {"cxx": ["-g0"], "nvcc": []}
    return modules
