[[ ${RESUMED-} ]] || bash -euo pipefail prepare.sh

# CMake would seek each part of ROCm under its own root; they expect the merged prefix.
unset $(compgen -v | grep '_ROOT$')
# setup.py chooses this itself, and refuses to be told.
unset CMAKE_INSTALL_PREFIX
export USE_SYSTEM_LIBS=ON USE_ROCM=1 USE_CUDA=0 USE_CCACHE=0 BUILD_TEST=0 USE_PRECOMPILED_HEADERS=1
export ROCM_PATH=/usr HIP_PATH=/usr
export HIP_DEVICE_LIB_PATH=/usr/lib/llvm-22/lib/clang/22/amdgcn/bitcode
export CMAKE_MODULE_PATH=/build/find-hip PYTORCH_ROCM_ARCH=${OPTION_TARGETS// /;}
export CMAKE_PROJECT_INCLUDE=$PWD/mpi.cmake
export BLAS=Generic GENERIC_BLAS_LIBRARIES=blas ONNX_NAMESPACE=onnx CXXFLAGS=-I/usr
export PYTORCH_BUILD_VERSION=2.6.0 PYTORCH_BUILD_NUMBER=1 SOVERSION=2.6 PATCH=0
export USE_MKLDNN=1 USE_KINETO=1 USE_XNNPACK=1
for feature in DISTRIBUTED GLOO MPI NCCL RCCL TENSORPIPE; do
    export "USE_$feature=$OPTION_DISTRIBUTED"
done
for feature in FBGEMM NNPACK PYTORCH_QNNPACK ITT MAGMA VULKAN FLASH_ATTENTION MEM_EFF_ATTENTION; do
    export "USE_$feature=0"
done

MAX_JOBS=$JOBS python3 setup.py install --single-version-externally-managed --root=/ \
    --prefix="$out" --install-lib="$out/$site_packages" --install-scripts="$out/bin" --no-compile
# setuptools made a copy for each link, and two copies of a library would both be loaded.
cp -a --remove-destination torch/lib/*.so* "$out/$site_packages/torch/lib"
# torch's headers include pybind11's, so extensions need them. The makers' wheels have them here too.
cp -rL /usr/include/pybind11 "$out/$site_packages/torch/include"
# This file names /usr/include, where Debian's own package puts the headers.
sed -i 's|"/usr/include"|"${CMAKE_CURRENT_LIST_DIR}/../../../include"|' \
    "$out/$site_packages/torch/share/cmake/ATen/ATenConfig.cmake"
