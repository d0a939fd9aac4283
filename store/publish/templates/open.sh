# usage: sh open.sh LEASE FLAG CLAIM
# Opens a transaction and notes which one it is, even if whoever started this is killed meanwhile.
cvmfs_server transaction "$1" || exit
# It may be root's.
rm -f -- "$3"
LC_ALL=C stat --format '{"format": 1, "inode": %i, "modified": "%.9Y"}' -- "$2" >"$3" 2>/dev/null
exit 0
