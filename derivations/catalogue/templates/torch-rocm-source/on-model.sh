# bash on-model.sh SCRIPT KERNEL...: on each target that can be modelled, SCRIPT must launch these.
set -euo pipefail
for target in $OPTION_TARGETS; do
    if [ ! -d "/usr/share/model-gpu/$target" ]; then
        echo "$target cannot be modelled, so no kernel was launched for it"
        continue
    fi
    MODEL_GPU_LOG=$PWD/$target.log model-gpu "$target" python3 "$1"
    for kernel in "${@:2}"; do
        if ! grep -q "$kernel" "$target.log"; then
            echo "error: $1 did not launch $kernel on $target" >&2
            exit 1
        fi
    done
done
