# Goes through the Debian postinst $1 as on a first install, and changes nothing. Each call of
# update-alternatives goes into /build/calls: the number of its words, and then those.
store_script=$1
update-alternatives() { printf '%s\0' $# "$@" >>/build/calls; }
dpkg() { [ "$1" = --print-architecture ] && echo "$DPKG_MAINTSCRIPT_ARCH"; }
# Tools that only read are real. Any other command does nothing, and succeeds.
for store_tool in awk basename cat cut dirname expr find grep head ls readlink sed sort tail tr; do
    eval "$store_tool() { /usr/bin/$store_tool \"\$@\"; }"
done
command_not_found_handle() { :; }
PATH=/nonexistent
set -T -- configure ''
trap 'set +eu' DEBUG
(. "$store_script")
exit 0
