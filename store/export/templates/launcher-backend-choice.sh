store_backend=cpu store_backends=@backends@ store_is_model=
[ ! "${store_script:-$store_top/$store_program}" -ef "$store_top/bin/@model@" ] || STORE_BACKEND=@model_backend@ store_is_model=1
[ -z "$store_backends${STORE_BACKEND-}" ] || { . "$store_top/.store/choose" && store_choose; } || exit
[ -z "$store_is_model" ] || store_set STORE_BUILT_FOR "$store_@model_backend@_targets"
[ -z "${STORE_NVIDIA_GPUS-}" ] || store_set STORE_NVIDIA_GPUS "$STORE_NVIDIA_GPUS"
# An absolute name is a script's interpreter on the host, which suits every backend.
store_sought=${store_program##/*}
# A build node has no GPU, and still needs the GPU's compiler.
[ "${STORE_BACKEND:-auto}" != auto ] || for store_try in cpu $store_backends; do
    [ -x "$store_top/.store/$store_backend/$store_sought" ] || store_backend=$store_try
done
store_prefix=$store_top/.store/$store_backend
if [ ! -x "$store_prefix/$store_sought" ]; then
    printf '%s: the backend %s has no such program; unset STORE_BACKEND, or copy the whole tree\n' \
        "$0" "$store_backend" >&2
    exit 127
fi
# Python, compilers and scripts find their prefix by their name, and this tree's top is not that.
# Other programs keep their name, unless it would lead them to the CPU's files on a GPU.
case $store_program in @named@) store_name=$store_prefix/$store_program ;; esac
[ "$store_prefix" -ef "$store_top/.store/cpu" ] || [ "bin/${store_name##*/}" != "$store_program" ] ||
    store_name=$store_prefix/$store_program
[ ! "${store_script-}" -ef "$store_top/bin/${0##*/}" ] || store_script=$store_prefix/bin/${0##*/}
@body@
