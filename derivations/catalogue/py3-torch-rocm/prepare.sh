for patch in $(grep -v '^#' debian/patches/series); do
    patch --silent --fuzz=0 -p1 <"debian/patches/$patch"
done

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
