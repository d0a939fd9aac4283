# store_start FILE NAME ARGUMENT...: start FILE, with NAME as argv[0] if a stub is waiting for that.
store_start() {
    if [ -n "${store_before-}" ]; then
        store_file=$1 && shift 2
        set -- /bin/sh sh -c "$store_before; exec \"\$@\"" "$store_top" "${store_file:-$store_stub}" "$@"
    fi
    if [ -n "${store_caller-}" ]; then
        for store_word in ${store_changed-}; do eval "printf '%s\\0' \"$store_word\${$store_word+=\$$store_word}\""; done
        printf '%s\0' '' "$@"
        exit
    fi
    store_file=$1 && shift 2
    # Else this shell becomes the program. Unlike bash, dash has set PWD, and dropped names such as
    # BASH_FUNC_module%%. The sizes tell whether it did only the first, or nothing.
    case ${store_lost:-bash} in bash | "${store_pwd-}") exec "$store_file" "$@" ;; esac
    unset PWD
    [ "$store_lost" != 0 ] || exec "$store_file" "$@"
    # nice does nothing, but keeps env from taking a path that has a = for a variable.
    set -- /usr/bin/nice -n0 "$store_file" "$@"
    eval "$(LC_ALL=C command -p sed -z -e "/^PWD=/!{/^[A-Za-z_][A-Za-z0-9_]*=/d; /^[^=][^=]*=/!d}" \
        -e "s/'/'\\\\''/g; s/.*/set -- '&' \"\$@\";/" /proc/$$/environ 2>/dev/null)"
    exec /usr/bin/env -- "$@"
}

# Set store_lost to the bytes of the given environment that are not in our variables, PWD aside.
store_measure() {
    { read -r store_line </proc/$$/stat; } 2>/dev/null && set -- ${store_line#*) }
    store_lost=$((${49:-0} - ${48:-0})) store_line=$(export -p)
    alias export=store_count && eval "$store_line" && unalias export
}
store_count() {
    case $1 in PWD=*) store_pwd=$((${#1} + 1)) ;; *=*) store_lost=$((store_lost - ${#1} - 1)) ;; esac
}
[ -n "${store_caller-}${store_lost-}${BASH_VERSION-}" ] || store_measure
