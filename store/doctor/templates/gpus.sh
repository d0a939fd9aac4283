# Follows choose.sh. One line a backend: its name, its visible GPUs, and the remarks on them.
for store_try in cuda rocm; do
    store_gpus= store_reason=
    "store_find_$store_try"
    printf '%s|%s|%s\0' "$store_try" "$store_gpus" "$store_reason"
done
