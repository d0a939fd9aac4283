# store_find_library LIBRARY: set store_file to the host's copy that the loader would take, or to ''.
store_find_library() {
    store_rest=${LD_LIBRARY_PATH-}: store_file=
    while [ -z "$store_file" ] && [ -n "$store_rest" ]; do
        store_dir=${store_rest%%:*} store_rest=${store_rest#*:}
        if [ -f "$store_dir/$1" ] && [ ! -d "$store_dir/../.store" ]; then store_file=$store_dir/$1; fi
    done
    [ -n "$store_file" ] || store_file=$(/sbin/ldconfig -p 2>/dev/null |
        command -p sed -n "/^[[:space:]]*$1 (.*\(x86-64\|AArch64\)/{s/.* => //p;q;}") || :
}
