# The launcher, with the record of this tree in its middle.
# It is given store_top, store_program, store_libraries, store_name (argv[0]) and the arguments.
# store_stub is set if store_program is the ELF program behind that stub. store_caller is the stub
# that waits for our reply; if there is none, this shell becomes the program.

# Whether the path $1 is absolute, and has no link or `..` in it. Asking `cd` would take a process.
store_is_real() {
    case $1 in '') return 0 ;; [!/]* | */ | */. | */..) return 1 ;; esac
    [ ! -L "$1" ] && store_is_real "${1%/*}"
}
@functions@
store_is_real "$store_top" || store_top=$(CDPATH='' cd -P -- "$store_top" && pwd) || exit 127
@record@
[ -z "${store_script-}" ] || set -- ${store_option:+"$store_option"} "$store_script" "$@"
store_file='' store_loader='' store_search='' store_own_loader=@loader@
case $store_program in /*) store_file=$store_program store_own_loader='' ;; esac
case $store_name${store_stub-}:$store_program in :bin/python | :bin/python3 | :bin/python3.*)
    # A store path has a virtual environment that holds its closure's packages.
    [ ! -e "$store_top/.store/python/bin/python3" ] || store_start "$store_top/.store/python/bin/python3" '' "$@"
    ;;
esac
for store_prefix in @prefixes@; do
    store_find_certificates "$store_prefix"
    if [ -z "$store_file" ] && [ -f "$store_prefix/$store_program" ]; then
        store_file=$store_prefix/$store_program
    fi
    if [ -z "$store_loader" ] && [ -f "$store_prefix/$store_own_loader" ]; then
        store_loader=$store_prefix/$store_own_loader
    fi
    for store_dir in @library_dirs@ $store_libraries; do
        [ ! -d "$store_prefix/$store_dir" ] || store_search=$store_search:$store_prefix/$store_dir
    done
done
if [ -z "$store_file" ]; then
    echo "$0: cannot find $store_program from $store_top; copy the whole closure" >&2
    exit 127
fi
[ -n "$store_loader$store_libraries" ] || store_search=
store_search=${store_search#:}${LD_LIBRARY_PATH:+${store_search:+:}$LD_LIBRARY_PATH}
store_name=${store_name:-$store_file}
if [ "$store_program" = @exec_program@ ] && [ -n "$store_loader" ]; then
    [ $# != 0 ] || { echo 'usage: store-exec PROGRAM [ARGUMENT...]' >&2 && exit 2; }
    case $1 in -*) store_start "$store_loader" "$store_loader" --library-path "$store_search" "$@" ;; esac
    store_file=$1 store_name=$1 store_stub=$store_top/$store_program && shift
fi

# valgrind and qemu run the stub inside themselves, and an exec would leave them.
store_inside=
[ -z "${store_caller-}" ] || [ ! -e /proc/$PPID/exe ] || [ /proc/$PPID/exe -ef "$store_caller" ] || store_inside=1
store_loads=
if [ -n "${store_stub-}" ]; then
    # It is loaded into the stub, which so stays its /proc/self/exe. A view's Python needs no loader.
    case $store_loader$store_inside:$store_program in ?*:* | *-real) store_loads=1 ;; esac
elif [ -n "$store_loader$store_inside" ]; then
    read -r store_line <"$store_file"
    case $store_line in ?ELF*store) ;; ?ELF*) store_loads=1 ;; esac
fi
if [ -z "$store_loads" ]; then
    [ -z "$store_libraries" ] || store_set LD_LIBRARY_PATH "$store_search"
    store_start "$store_file" "$store_name" "$@"
fi

# The loader gets the search path, and not LD_LIBRARY_PATH, which the host's programs would inherit.
set -- "$store_file" "$@"
# Before glibc 2.33 a loader has neither --version nor --argv0.
if [ -n "$store_loader" ] || { store_loader=@host_loader@ && "$store_loader" --version >/dev/null 2>&1; }; then
    set -- --argv0 "$store_name" "$@"
fi
# Under valgrind the stub's LD_PRELOAD has valgrind's own library, which this shell's lacks.
case $store_inside:${store_changed-} in 1:*' LD_PRELOAD '*)
    store_changed="${store_changed%% LD_PRELOAD *} ${store_changed#* LD_PRELOAD }"
    set -- --preload "$LD_PRELOAD" "$@"
    ;;
esac
set -- "$store_loader" --library-path "$store_search" "$@"
if [ -n "$store_inside" ]; then
    [ "$1" != @host_loader@ ] || store_start '' + --store-load "$@"
    store_start '' stub --store-load "$@"
elif [ -n "${store_caller-}" ]; then
    # gdb finds libraries only through a loader that the kernel started.
    while read -r store_word store_tracer && [ "$store_word" != TracerPid: ]; do :; done </proc/$PPID/status
    [ "${store_tracer:-0}" = 0 ] || read -r store_tracer </proc/"$store_tracer"/comm
    case $store_tracer in *gdb*) store_start "$1" "$@" ;; esac
    [ "${store_stub-}" != "$store_caller" ] || store_start '' stub --store-load "$@"
fi 2>/dev/null
[ -z "${store_stub-}" ] || store_start "$store_stub" stub --store-load "$@"
store_start "$1" "$@"
