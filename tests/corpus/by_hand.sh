# Builds a source archive as its README would say, and lists what that installs.
mkdir source
tar -xf *.tar* -C source --strip-components=1
cd source
prefix=/build/prefix
export CMAKE_POLICY_VERSION_MINIMUM=3.5
if [ -e configure ]; then
    bash ./configure --prefix=$prefix CFLAGS=-O0 CXXFLAGS=-O0
    make
    make -j1 install
elif [ -e CMakeLists.txt ]; then
    cmake -B by-hand -DCMAKE_INSTALL_PREFIX=$prefix
    make -C by-hand install
elif [ -e meson.build ]; then
    meson setup by-hand --prefix=$prefix
    meson install -C by-hand
elif [ -e configure.ac ] || [ -e configure.in ]; then
    autoreconf --force --install
    ./configure --prefix=$prefix CFLAGS=-O0 CXXFLAGS=-O0
    make
    make -j1 install
else
    make PREFIX=$prefix prefix=$prefix
    make -j1 install PREFIX=$prefix prefix=$prefix
fi
cd $prefix
find . ! -type d -printf '%P\n' >$out/installed
