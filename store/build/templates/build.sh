shopt -s nullglob
for patch in /store/job/patches/*/*; do
    patch -p1 --batch --forward --no-backup-if-mismatch <"$patch" || {
        echo "error: the patch ${patch##*/} does not apply"
        exit 1
    }
done
exec bash -euo pipefail /store/job/script
