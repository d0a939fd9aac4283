# . launch.sh COMPILER ARGUMENT...: compile a program, and run it on each target that can be modelled.
"$@" -D__HIP_PLATFORM_AMD__ -lamdhip64 -lmodel-gpu -o call
for target in $GPU_TARGETS; do
    if [ -d "/usr/share/model-gpu/$target" ]; then
        model-gpu "$target" ./call
    else
        echo "$target cannot be modelled, so no kernel was launched for it"
    fi
done
