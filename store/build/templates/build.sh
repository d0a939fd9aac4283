# Applies the patches, then runs the recipe's script, or the command that is given.
shopt -s nullglob dotglob
failed=/build/failed-patches
for patch in /store/job/patches/*/*; do
    patch -p1 --fuzz=0 --batch --forward --no-backup-if-mismatch <"$patch" || {
        echo "error: the patch ${patch##*/} does not apply"
        echo "${patch##*/}" >>$failed
    }
done
# Patched files are newer than the sources, and equally new, wherever the clock ticked between them.
[ -z "${patch-}" ] || find . -type f -newermt 1981-01-01 -exec touch -d 1981-01-02 {} +
shopt -u nullglob dotglob
[ $# -eq 0 ] || exec "$@"
# The list outlasts this run, so that --resume cannot go on with half a patch.
if [ -e $failed ]; then
    mapfile -t names <$failed
    echo "error: not applied whole: ${names[*]}"
    echo "Update the patches. To try without, finish them in \`store shell\` and remove $failed."
    exit 1
fi
exec bash -euo pipefail /store/job/script
