# . check.sh LINKER-FLAG...: hold the recipe's targets against the files, and compile ./call.

# The targets of the first code bundle in a library, which may be compressed.
bundled_targets() {
    local start
    start=$(readelf -SW "$1" | sed -n 's/.* \.hip_fatbin  *PROGBITS  *[^ ]*  *\([^ ]*\) .*/\1/p')
    [ -n "$start" ] || return 0
    head -c 4096 <(tail -c +$((16#$start + 1)) "$1") >bundle
    if [ "$(head -c 4 bundle)" = CCOB ]; then
        head -c 4096 <(tail -c +$((16#$start + 33)) "$1" | zstd -dcq --long=31) >bundle
    fi
    grep -aoP 'amdgcn-amd-amdhsa--\Kgfx\d{1,2}[0-9a-f]{2}' bundle
}

# hold_targets WHERE TARGETS
hold_targets() {
    local said found
    said=$(printf '%s\n' ${GPU_TARGETS-} | sort -u | xargs)
    found=$(printf '%s\n' $2 | sort -u | xargs)
    [ "$said" != "$found" ] || return 0
    echo "[gpu] targets has '$said', but $1 has code for '$found'" >&2
    exit 1
}

held=
for library in $(find "$out/lib" -type f -name 'lib*.so*'); do
    targets=$(bundled_targets "$library")
    [ -z "$targets" ] || { hold_targets "${library##*/}" "$targets" && held=1; }
done
# Matrix products' kernels lie in files, with an index for each target.
targets=$(find "$out/lib" -name 'TensileLibrary_lazy_gfx*.dat' | sed 's/.*_//; s/\.dat$//')
[ -z "$targets" ] && [ -n "$held" ] || hold_targets 'the package' "$targets"

g++ -D__HIP_PLATFORM_AMD__ call.cpp "$@" -lamdhip64 -lmodel-gpu -o call
if [ -z "${MODEL_GPU-}" ]; then
    echo "no call is made: it has code for none of the project's GPUs that can be modelled"
    exit
fi
