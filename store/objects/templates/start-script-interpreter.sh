# A script's first line sets only _s: its name, with no link at its end. The line ends in
# ` #INTERPRETER OPTION`, or in ` #-S WORDS @INTERPRETER WORDS` for env to split.
if [ -z "${store_program-}" ]; then
    IFS= read -r store_line <"$_s"
    store_up=${store_line#*'{_s%/*}'} store_line=${store_line#*"' #"} store_top=${_s%/*}
    store_up=${store_up%%/.store/*}
    store_rest=$store_up
    while [ -n "$store_rest" ]; do store_top=${store_top%/*} store_rest=${store_rest%/..}; done
    store_path=${_s#"$store_top"}
    # A view may hold a link to the script. The first tree on the way there is the one to run in.
    case $0 in */*) store_self=$0 ;; *) store_self=./$0 ;; esac
    store_is_real "$0" || while store_top=${store_self%/*}$store_up
        [ -L "$store_self" ] && ! { [ -f "$store_top/.store/launch" ] && [ "$store_top$store_path" -ef "$0" ]; }
    do
        store_link=$(command -p readlink -- "$store_self")
        case $store_link in /*) store_self=$store_link ;; *) store_self=${store_self%/*}/$store_link ;; esac
    done
    case $store_line in
    '-S '*)
        export store_top
        store_rest=${store_line#-S} store_line='store_top=$1 store_program=$2 store_name= store_libraries=; shift 2'
        store_start /usr/bin/env env -S "-u store_top ${store_rest%% @*} /bin/sh -c '$store_line; . \"\$store_top/.store/launch\"' sh \${store_top} ${store_rest#* @}" "$0" "$@"
        ;;
    *' '*) store_option=${store_line#* } ;;
    esac
    store_script=$0 store_program=${store_line%% *} store_name='' store_libraries=''
    [ ! -L "$0" ] || . "$store_top/.store/launch"
fi
