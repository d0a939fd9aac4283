for patch in $(grep -v '^#' debian/patches/series); do
    patch --silent -p1 <"debian/patches/$patch"
done

# Host code sizes its launches by this constant, so one build can serve only one warp size.
warp_size=$(for target in $OPTION_TARGETS; do
    case $target in gfx9*) echo 64 ;; *) echo 32 ;; esac
done | sort -u)
if [[ $warp_size != 32 && $warp_size != 64 ]]; then
    echo "error: targets must be all gfx9 (warp size 64) or all later (32), not: $OPTION_TARGETS" >&2
    exit 1
fi
sed -i "s/@WARP_SIZE@/$warp_size/" c10/macros/Macros.h

if [[ $OPTION_AVX512 == 0 ]]; then
    sed -i '/^CHECK_SSE(.*"AVX512"/d' cmake/Modules/FindAVX.cmake
fi

python3 tools/amd_build/build_amd.py >/dev/null
python3 unity.py unity.txt
if [[ $OPTION_QUICK == 1 ]]; then
    echo 'include(quick.cmake)' >>CMakeLists.txt
fi
# The shipped header asserts another version of flatbuffers.
(cd torch/csrc/jit/serialization && flatc --cpp --gen-mutable --scoped-enums mobile_bytecode.fbs)

# FindHIP preprocesses each file only to list its headers, which no compile cache can spare.
cp -r --no-preserve=mode /usr/lib/x86_64-linux-gnu/cmake/hip /build/find-hip
sed -i '/"Generating dependency file/,/^ *)$/c file(WRITE "${cmake_dependency_file}.pre" "")' \
    /build/find-hip/FindHIP/run_hipcc.cmake

# CMake would seek each part of ROCm under its own root; they expect the merged prefix.
unset $(compgen -v | grep '_ROOT$')
# setup.py chooses this itself, and refuses to be told.
unset CMAKE_INSTALL_PREFIX
export USE_SYSTEM_LIBS=ON USE_ROCM=1 USE_CUDA=0 USE_CCACHE=0 BUILD_TEST=0 USE_PRECOMPILED_HEADERS=1
export ROCM_PATH=/usr HIP_PATH=/usr
export HIP_DEVICE_LIB_PATH=/usr/lib/llvm-22/lib/clang/22/amdgcn/bitcode
export CMAKE_MODULE_PATH=/build/find-hip PYTORCH_ROCM_ARCH=${OPTION_TARGETS// /;}
export BLAS=Generic GENERIC_BLAS_LIBRARIES=blas ONNX_NAMESPACE=onnx CXXFLAGS=-I/usr
export PYTORCH_BUILD_VERSION=2.6.0 PYTORCH_BUILD_NUMBER=1 SOVERSION=2.6 PATCH=0
export USE_DISTRIBUTED=$OPTION_DISTRIBUTED USE_NCCL=$OPTION_DISTRIBUTED USE_RCCL=$OPTION_DISTRIBUTED
for feature in GLOO MPI TENSORPIPE MKLDNN FBGEMM NNPACK XNNPACK PYTORCH_QNNPACK KINETO ITT MAGMA \
    VULKAN FLASH_ATTENTION MEM_EFF_ATTENTION; do
    export "USE_$feature=0"
done

MAX_JOBS=$JOBS python3 setup.py install --single-version-externally-managed --root=/ \
    --prefix="$out" --install-lib="$out/$site_packages" --install-scripts="$out/bin" --no-compile
