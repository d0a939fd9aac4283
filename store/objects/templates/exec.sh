# store_exec COMMAND...: exec, and undo what dash does to the environment. It adds PWD, and drops
# names such as BASH_FUNC_module%%.
store_exec() {
    # nice does nothing, but keeps env from taking a path that has a = for a variable.
    set -- /usr/bin/nice -n0 "$@"
    store_count=$# store_pwd=1
    [ -n "${BASH_VERSION-}" ] || eval "store_pwd=; $(LC_ALL=C command -p sed -z -e 's/^PWD=.*/store_pwd=1;/;t' \
        -e "/^[A-Za-z_][A-Za-z0-9_]*=/d; /^[^=][^=]*=/!d; s/'/'\\\\''/g; s/.*/set -- '&' \"\$@\";/" \
        /proc/$$/environ 2>/dev/null)"
    [ -n "$store_pwd" ] || unset PWD
    [ $# = "$store_count" ] || exec /usr/bin/env -- "$@"
    shift 2
    exec "$@"
}
