# store_prepend VARIABLE FOLDERS: move or put them at its front.
store_prepend() {
    eval "store_rest=:\${$1-}:"
    case $store_rest in *":$2:"*) store_rest=${store_rest%%":$2:"*}:${store_rest#*":$2:"} ;; esac
    store_rest=${store_rest#:}
    store_rest=${store_rest%:}
    export "$1=$2${store_rest:+:$store_rest}"
}
