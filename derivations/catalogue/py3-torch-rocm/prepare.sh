for patch in $(grep -v '^#' debian/patches/series); do
    patch --silent --fuzz=0 -p1 <"debian/patches/$patch"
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
sed -i '/"Generating dependency file/,/^ *)$/c "" COMMAND touch "${cmake_dependency_file}.pre")' \
    /build/find-hip/FindHIP/run_hipcc.cmake
