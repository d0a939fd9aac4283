shopt -s nullglob
cd "$out/$site_packages"
# Wheels lack the names that a linker looks for.
for library in nvidia/*/lib/lib*.so.*; do
    [ -e "${library%.so.*}.so" ] || ln -s "${library##*/}" "${library%.so.*}.so"
done
# These libraries open each other by name, from where pip would have put them.
for root in $(compgen -e | grep '_ROOT$'); do
    for library in "${!root}/$site_packages"/nvidia/*/lib/*.so.*; do
        # Sealing links in the others, such as libstdc++, wherever they are needed.
        [[ $(readlink -f "$library") = */nvidia/* ]] || continue
        name=${library#"${!root}/$site_packages/"}
        mkdir -p "${name%/*}"
        [ -e "$name" ] || ln -s "$library" "$name"
    done
done
