# Print the profiles of the store path $1 and its closure, dependencies first, without their suffix.
# It keeps a stack, as shells limit how deeply scripts may read each other.
# Its lines are joined into one, so each command needs its semicolon.
depth=1 stack_1=$1 found=0;
while [ "$depth" -gt 0 ]; do
    eval "path=\$stack_$depth";
    depth=$((depth - 1));
    case $path in +*)
        found=$((found + 1));
        eval "found_$found=\${path#+}";
        continue;;
    esac;
    eval "[ -z \"\${seen_${path##*-}-}\" ] && seen_${path##*-}=1" || continue;
    if [ -r "$path/@profile@.sh" ] && exec <"$path/@profile@.sh" && read -r used && [ "$used" = "@heading@" ]; then
        depth=$((depth + 1)) root=${path%/*/*/*/*};
        eval "stack_$depth=+\$path";
        while IFS= read -r used && used=${used#?} && [ -n "$used" ]; do
            case $used in /*) ;; *) used=$root/$used ;; esac;
            depth=$((depth + 1));
            eval "stack_$depth=\$used";
        done;
    else
        # An earlier release published it. Its profile reads those of its own dependencies.
        printf "%s\n" "$path/@profile@";
    fi;
done;
at=0;
while [ "$at" -lt "$found" ]; do
    at=$((at + 1));
    eval "path=\$found_$at";
    printf "%s\n" "$path/@profile@";
done
