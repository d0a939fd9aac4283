# Laid out as torch is: the libraries lie in the Python package, and lib links to them.
package=$out/$site_packages/calc
mkdir -p $package/lib/calc.images $out/bin
echo "backend = '$BACKEND'" >$package/__init__.py
echo $BACKEND >$package/lib/calc.images/kernel
echo "const char *helper(void) { return \"$BACKEND\"; }" >helper.c
echo 'int puts(); char *describe(); int main() { puts(describe()); }' >run.c
gcc -shared -fPIC helper.c -o $package/lib/libhelper.so
gcc -shared -fPIC calc.c -Wl,-soname,libcalc.so.1 -L$package/lib -lhelper -ldl -o $package/lib/libcalc.so.1.0
ln -s libcalc.so.1.0 $package/lib/libcalc.so.1
ln -s libcalc.so.1 $package/lib/libcalc.so
gcc run.c -L$package/lib -lcalc -Wl,-rpath-link,$package/lib -o $out/bin/calcrun
gcc load.c -ldl -o $out/bin/calcload
ln -s calcrun $out/bin/only-$BACKEND
