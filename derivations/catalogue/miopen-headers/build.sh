mkdir -p "$out/share/miopen-headers/rocrand"
cd "$out/share/miopen-headers"

# The dropout kernel's generator, as one file that includes nothing.
{
    echo '#ifdef __HIPCC_RTC__'
    sed '/^#include /d' "$ROCRAND_ROOT"/include/rocrand/rocrand_{common,xorwow_precomputed,xorwow}.h
    printf '%s\n' '' '#else' '#include_next <rocrand/rocrand_xorwow.h>' '#endif'
} >rocrand/rocrand_xorwow.h

# With ROCM_PATH set, rocRAND's own files come first. They include this and use none of it, and a
# host need not have it.
cat >utility <<END
#if !defined(__HIPCC_RTC__) || __has_include_next(<utility>)
#include_next <utility>
#endif
END
