# store_default VARIABLE VALUE: set it, unless it holds the user's own value. That is any value but
# the one in STORE_DEFAULT_VARIABLE, where launchers and init scripts note what they set.
store_default() {
    eval "store_rest=\${$1+=\$$1}"
    if [ -z "$store_rest" ] || eval "[ \"\$store_rest\" = \"\${STORE_DEFAULT_$1+=\$STORE_DEFAULT_$1}\" ]"; then
        store_set "$1" "$2"
        store_set "STORE_DEFAULT_$1" "$2"
    fi
}

# store_prepend VARIABLE DIRECTORIES: move or put them at its front.
store_prepend() {
    eval "store_rest=:\${$1-}:"
    case $store_rest in *":$2:"*) store_rest=${store_rest%%":$2:"*}:${store_rest#*":$2:"} ;; esac
    store_rest=${store_rest#:}
    store_rest=${store_rest%:}
    store_set "$1" "$2${store_rest:+:$store_rest}"
}

# store_append VARIABLE DIRECTORIES: put them behind the user's own, in place of those that
# STORE_DEFAULT_VARIABLE notes, which another launcher put there.
store_append() {
    eval "store_rest=:\${$1-}: store_word=:\${STORE_DEFAULT_$1:-\$2}:"
    case $store_rest in *"$store_word"*) store_rest=${store_rest%%"$store_word"*}:${store_rest#*"$store_word"} ;; esac
    store_rest=${store_rest#:}
    store_rest=${store_rest%:}
    store_set "$1" "${store_rest:+$store_rest:}$2"
    store_set "STORE_DEFAULT_$1" "$2"
}

# store_set VARIABLE [VALUE]: export or unset it, and list it for the launcher's reply.
store_set() {
    if [ $# = 2 ]; then export "$1=$2"; else unset "$1"; fi
    case ${store_changed-} in *" $1 "*) ;; *) store_changed="${store_changed-} $1 " ;; esac
}
