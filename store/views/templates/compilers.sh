# This platform's compilers were made for /usr, and would take the host's headers and libraries.
case ${store_name##*/}:${1-} in
*:-cc1*) ;;
*)
    case ${store_name##*/} in @names@)
        # gcc would take it for its installation folder, and start programs that have no launcher.
        unset GCC_ROOT
        set -- "--sysroot=$store_top" "$@"
        ;;
    esac
    case $store_program in */.clang-real | */.clang-[0-9]*-real)
        # Otherwise clang asks /proc where it lies, and is told of the loader.
        set -- -no-canonical-prefixes "$@"
        store_name=${store_name##*/}
        store_name=$store_top/${store_program%/*}/${store_name%-[0-9]*}
        ;;
    esac
    ;;
esac
# hipcc pastes these into shell commands unquoted, so give it a plain name for the tree.
case ${store_name##*/}:$store_top in hipcc:*[!A-Za-z0-9/._+-]* | hipconfig:*[!A-Za-z0-9/._+-]*)
    exec 9<"$store_top"
    export HIP_CLANG_PATH="/proc/self/fd/9${HIP_CLANG_PATH#"$store_top"}" ROCM_PATH=/proc/self/fd/9
    ;;
esac
