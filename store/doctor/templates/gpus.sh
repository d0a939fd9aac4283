# Follows choose-backend.sh.
# One line a backend: its name, its visible GPUs, whether the host has a GPU of
# that vendor at all, and the remarks.
for store_try in cuda rocm; do
    store_reason=
    store_look
    ! store_has_card || store_present=1
    printf '%s|%s|%s|%s\0' "$store_try" "$store_gpus" "$store_present" "$store_reason"
done
