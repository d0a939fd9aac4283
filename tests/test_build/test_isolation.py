"""What a build can and cannot see, tried with real tools."""

import os

from tests.support.driver import output_of, write_files


def test_a_build_cannot_reach_the_network(store, web):
    web.files["/"] = b"here"
    connect = f"exec 3<>/dev/tcp/127.0.0.1/{web.server_port}"
    output_of("/bin/bash", "-c", connect)
    store.recipe("online", connect)
    assert "Connection refused" in store("realise", "online", code=1).stderr


def test_a_build_sees_no_host_file_variable_or_undeclared_package(store, tmp_path):
    secret = write_files(tmp_path, {"secret": "text"}) / "secret"
    store.recipe("undeclared", "mkdir $out/share; touch $out/share/undeclared")
    store.recipe("tool-only", "mkdir $out/share; touch $out/share/tool-only")
    store.recipe("declared", "mkdir $out/share; touch $out/share/declared", tools=["tool-only"])
    hidden = [secret, store.realise("undeclared"), store.root, "/etc/os-release", "/usr/bin/gcc"]
    hidden += ["/usr/share/undeclared", "/usr/share/tool-only", "/store/pkg/undeclared"]
    script = f"""
        for path in /usr/share/declared {" ".join(map(str, hidden))}; do
            if [ -e $path ]; then echo $path; fi
        done >$out/seen
        echo ${{FROM_HOST-unset}} ${{UNDECLARED_ROOT-unset}} >>$out/seen
    """
    store.recipe("looks", script, requires=["declared"])
    store.env["FROM_HOST"] = "leaked"
    assert (store.realise("looks") / "seen").read_text() == "/usr/share/declared\nunset unset\n"


def test_a_build_cannot_write_to_its_inputs(store):
    store.recipe("guarded", "mkdir $out/share; echo kept >$out/share/file")
    script = """
        for top in $GUARDED_ROOT /usr; do
            chmod u+w $top/share/file && exit 1
            (echo changed >>$top/share/file) && exit 1
            touch $top/share/new && exit 1
            ln $top/share/file hard && exit 1
        done
        echo changed >own
    """
    folder = store.recipe("vandal", script, files={"own": "kept"}, requires=["guarded"])
    store.realise("vandal")
    assert (store.path("guarded") / "share/file").read_text() == "kept\n"
    assert (folder / "src/own").read_text() == "kept"


def test_the_surroundings_are_fixed(store):
    script = """
        test ${#out} -ge 256 -a -z "$(ls -A $out)" -a -z "$(ls -A)"
        echo $(id -un) $(uname -n) $(umask) $(date +%Z) $SOURCE_DATE_EPOCH $PWD >$out/facts
        printf 'é' | wc -m >>$out/facts
        touch $HOME/a $TMPDIR/a /var/tmp/b /dev/shm/a
    """
    store.recipe("facts", script)
    store.env |= {"TZ": "Asia/Tokyo", "LC_ALL": "C"}
    path = store("realise", "facts", umask=0o077).stdout.strip()
    with open(f"{path}/facts") as facts:
        assert facts.read() == "builder localhost 0022 UTC 315532800 /build/src\n1\n"
    assert os.stat(os.path.dirname(path)).st_mode & 0o777 == 0o700


def test_a_c_program_can_end_a_thread_though_it_does_not_link_libgcc(store):
    files = {"x.c": "#include <pthread.h>\nint main(void) { pthread_exit(0); }"}
    script = """
        gcc x.c -pthread -o x
        readelf -d x | grep libgcc_s && exit 1
        ./x
        echo ended >$out/said
    """
    store.recipe("thread", script, files=files, tools=["gcc"])
    assert (store.realise("thread") / "said").read_text() == "ended\n"


def test_cmake_installs_real_libraries_from_a_lib_that_is_a_link(store, tmp_path):
    project = """
        cmake_minimum_required(VERSION 3.20)
        project(user NONE)
        install(DIRECTORY vendor/lib DESTINATION .)
    """
    for release in ("one", "two"):
        folder = write_files(tmp_path / release, {"x.c": f'char name[] = "{release}";'})
        (folder / "lib").mkdir()
        (folder / "lib/libx.so").symlink_to("libx.so.1")
        compile = ["gcc", "-shared", "-nostdlib", "x.c", "-o", "lib/libx.so.1"]
        store("run", "gcc", "--", *compile, cwd=folder)
    script = "cmake -G Ninja -B build && cmake --install build"
    files = {"CMakeLists.txt": project, "vendor/README": ""}
    link = store.recipe("linked", script, files=files, tools=["cmake", "ninja"]) / "src/vendor/lib"
    link.symlink_to(tmp_path / "one/lib")
    path = store.realise("linked")
    assert not (path / "lib").is_symlink()
    assert (path / "lib/libx.so.1").read_bytes() == (link / "libx.so.1").read_bytes()
    assert os.readlink(path / "lib/libx.so") == "libx.so.1"
    link.unlink()
    link.symlink_to(tmp_path / "two/lib")
    assert store.path("linked") != path


def test_a_dependencys_top_folders_are_real_and_its_inner_links_stay(store):
    script = """
        mkdir $out/lib64 $out/real $out/bin
        touch $out/lib64/data $out/real/tool
        ln -s lib64 $out/lib
        ln -s ../real/tool $out/bin/tool
    """
    store.recipe("folded", script)
    script = """
        test ! -L $FOLDED_ROOT/lib -a -f $FOLDED_ROOT/lib/data -a -f /usr/lib/data
        readlink $FOLDED_ROOT/bin/tool >$out/link
    """
    store.recipe("unfolds", script, requires=["folded"])
    assert (store.realise("unfolds") / "link").read_text() == "../real/tool\n"


def test_what_is_required_wins_over_a_tool_and_equals_collide(store):
    for name in ("left", "right"):
        store.recipe(name, f"mkdir $out/share; echo {name} | tee $out/top >$out/share/who")
    store.recipe("ranked", "cp /usr/share/who $out", requires=["left"], tools=["right"])
    assert (store.realise("ranked") / "who").read_text() == "left\n"
    store.recipe("unranked", "true", requires=["left", "right"])
    assert "left and right both hold share/who" in store("realise", "unranked", code=1).stderr
