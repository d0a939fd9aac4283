found=;
for number in $(command -p ls /proc/$1/fd | command -p sort -n); do
    file=$(command -p readlink /proc/$1/fd/$number);
    case $file in */$2) if [ -f "${file%/$2}/$3" ]; then found=${file%/$2}; fi ;; esac;
done;
printf %s "$found${found:+$4}"
