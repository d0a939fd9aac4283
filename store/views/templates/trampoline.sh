#!/bin/sh
case $0 in */*) store_self=$0 ;; *) store_self=./$0 ;; esac
while store_top=${store_self%/*}@up@
    [ -L "$store_self" ] && ! { [ -f "$store_top/.store/launch" ] && [ "$store_top"/@path@ -ef "$0" ]; }
do
    store_link=$(command -p readlink -- "$store_self")
    case $store_link in /*) store_self=$store_link ;; *) store_self=${store_self%/*}/$store_link ;; esac
done
store_program=@path@
. "$store_top/.store/launch"
