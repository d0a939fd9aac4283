# Prints the environment before and after the activation scripts that it is given, into /build.
shopt -s expand_aliases
/usr/bin/env -0 >/build/before
store_scripts=("$@")
set --
for store_script in "${store_scripts[@]}"; do
    . "$store_script"
done
/usr/bin/env -0 >/build/after
compgen -a -A function >/build/functions
exit 0
