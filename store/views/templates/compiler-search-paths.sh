# This platform's compilers were made for /usr, and would take the host's headers and libraries.
case ${store_name##*/}:${1-} in
*:-cc1*) ;;
*)
    case ${store_name##*/} in @names@)
        # gcc would take it for its installation folder, and start programs that have no launcher.
        store_set GCC_ROOT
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
