# Applies the patches, then runs the recipe's script, or the command that is given.
shopt -s nullglob
for patch in /store/job/patches/*/*; do
    patch -p1 --batch --forward --no-backup-if-mismatch <"$patch" || {
        echo "error: the patch ${patch##*/} does not apply"
        [ $# -gt 0 ] || exit 1
    }
done
[ $# -eq 0 ] || exec "$@"
exec bash -euo pipefail /store/job/script
