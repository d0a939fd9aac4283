case ${OPTION_TARGETS-none} in
none) export FORCE_ONLY_CPU=1 ;;
gfx*)
    export FORCE_ONLY_CUDA=1 PYTORCH_ROCM_ARCH=${OPTION_TARGETS// /;} ROCM_HOME=/usr
    ;;
sm_* | compute_*)
    export FORCE_ONLY_CUDA=1 PYTORCH_NVCC=/store/bin/nvcc
    # As torch writes them: sm_90 is 9.0, and compute_90 is 9.0+PTX.
    TORCH_CUDA_ARCH_LIST=$(sed -E 's/(compute_\w+)/\1+PTX/g; s/[a-z]+_([0-9]+)([0-9])/\1.\2/g' <<<"$OPTION_TARGETS")
    # torch's headers include those of cuBLAS and its kin, which came with its wheels.
    CPLUS_INCLUDE_PATH=$CUDA_HOME/include:$CPLUS_INCLUDE_PATH:$(echo /usr/$site_packages/nvidia/cu[0-9]*/include)
    export TORCH_CUDA_ARCH_LIST CPLUS_INCLUDE_PATH
    ;;
*)
    echo "error: the option targets is empty" >&2
    exit 1
    ;;
esac

install -D .tools/shared-header /build/tools/g++
# The compilers on PATH go through the compile cache already.
export TORCH_NO_COMPILER_WRAPPER=1
# Only with ninja do a library's files compile side by side.
sed -i 's/use_ninja=False/use_ninja=True/' setup.py
CXX=/build/tools/g++ MAX_JOBS=$JOBS python3 setup.py install --single-version-externally-managed \
    --root=/ --prefix="$out" --install-lib="$out/$site_packages" --no-compile
