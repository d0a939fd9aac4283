"""Whatever flags compiled a file, a path of the sandbox in it is made right or is named."""

import subprocess

import pytest

from store.objects.embedded_prefixes import sandbox_prefix
from store.objects.launch.launcher_script import sidecar
from tests.support.driver import output_of, write_files

FILES = {
    "data.c": "const char *data(void) { return DATA; }",
    "main.c": "#include <twice.h>\nint main(int count, char **words) {\n  return twice(count);\n}",
    "copy.c": "int puts(const char *); void show(void) { char path[] = DATA; puts(path); }",
}
COMPILE = "gcc -I$TWICE_ROOT/include main.c"
SPLIT = "objcopy --only-keep-debug p p.debug"
LINK = "strip p; objcopy --add-gnu-debuglink=p.debug p"


def build(store, name, script, code=0, toml=""):
    """Build a package that requires a header, and return its warnings and errors."""
    header = "static inline int twice(int n) { return 2 * n; }"
    store.recipe("twice", f"mkdir $out/include; echo '{header}' >$out/include/twice.h")
    script = f"mkdir $out/bin $out/lib\n{script}"
    store.recipe(name, script, files=FILES, requires=["twice"], tools=["gcc"], toml=toml)
    return store("realise", name, code=code).stderr


def gdb_lines(program):
    words = ["gdb", "-nx", "-batch", "-ex", "info line main", program]
    done = subprocess.run(words, capture_output=True, text=True)
    return done.stdout + done.stderr


def test_gdb_has_line_numbers_from_separate_and_compressed_debugging_data(store, tmp_path):
    ways = {
        "split": SPLIT,
        "copied": "cp p p.debug",
        "packed": f"{SPLIT} --compress-debug-sections",
    }
    script = "".join(
        f"{COMPILE} -g -o p; {way}; {LINK}; install -Dt $out/libexec/{name} p p.debug\n"
        for name, way in ways.items()
    )
    said = build(store, "linked", script)
    assert all(f"libexec/{name}/p.debug" in said for name in ways)
    store("export", "linked", "--to", tmp_path / "first")
    (tmp_path / "first").rename(moved := tmp_path / "moved")
    output_of(moved / "bin/store-relocate")
    path = store.path("linked")
    for top in (path, moved / path.relative_to(store.root)):
        for name in ways:
            assert 'Line 2 of "main.c"' in gdb_lines(top / "libexec" / name / "p")


def test_compressed_and_split_debugging_data_are_named(store):
    script = f"""
        {COMPILE} -g -gz=zlib -o $out/bin/packed
        {COMPILE} -g -o p; objcopy --compress-debug-sections=zlib-gnu p $out/bin/gnu
        {COMPILE} -g -o $out/bin/plain
        {COMPILE} -g -gsplit-dwarf -c; gcc main.o -o $out/bin/split
        install -Dt $out/libexec $out/bin/split main.dwo
    """
    lines = build(store, "debugged", script).splitlines()
    assert any("prefix of twice" in line and "bin/gnu, bin/packed" in line for line in lines)
    assert any(".dwo" in line and "bin/split" in line for line in lines)
    assert [line for line in lines if "bin/plain" in line or "libexec/split" in line] == []
    path = store.path("debugged")
    for name in ("bin/packed", "libexec/split"):
        assert 'Line 2 of "main.c"' in gdb_lines(path / name)


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ("data.c -flto -fno-fat-lto-objects", "the prefix of hidden in code for link-time"),
        ("data.c -flto -ffat-lto-objects", "the prefix of hidden in code for link-time"),
        ("copy.c -O0", "a prefix in pieces"),
    ],
)
def test_a_prefix_that_the_compiler_hid_fails_the_build(store, flags, problem):
    script = f'gcc -c {flags} -DDATA=\\"$out\\" -o a.o; ar rc $out/lib/liba.a a.o'
    assert f"lib/liba.a holds {problem}" in build(store, "hidden", script, 1)


def test_a_header_or_a_build_directory_in_machine_code_is_only_named(store):
    script = f"""
        {COMPILE} -c -flto -flto-compression-level=0; ar rc $out/lib/libmain.a main.o
        gcc -c -g -DDATA=\\"$PWD/a.txt\\" data.c -o $out/lib/debugged.o
        gcc -c -flto -DDATA=\\"$PWD/a.txt\\" $PWD/data.c -o $out/lib/optimised.o
        gcc -c -g -flto -DDATA=\\"a.txt\\" $PWD/data.c -o $out/lib/quiet.o
    """
    lines = build(store, "headers", script).splitlines()
    assert any("prefix of twice" in line and "lib/libmain.a" in line for line in lines)
    (line,) = (line for line in lines if "only at build time" in line)
    assert "lib/debugged.o" in line and "lib/optimised.o" in line and "quiet" not in line
    user = "ar x $HEADERS_ROOT/lib/libmain.a; gcc main.o -o $out/program"
    store.recipe("headers-user", user, requires=["headers"], tools=["gcc"])
    assert subprocess.run(store.realise("headers-user") / "program").returncode == 2


# LLVM writes these with 7 bits for a character, with 8 bits, and with pairs of 6 bits.
@pytest.mark.large
@pytest.mark.parametrize("ending", [b"\0", b"/x", b"/\xc3\xa9\0"])
def test_a_prefix_in_llvm_bitcode_fails_the_build(store, ending):
    text = sandbox_prefix("bitcode").encode() + ending
    escaped = "".join(f"\\{byte:02X}" for byte in text)
    source = f'@path = constant [{len(text)} x i8] c"{escaped}"'.encode()
    code = subprocess.run(["llvm-as"], input=source, capture_output=True, check=True).stdout
    assert b"/store/pkg" not in code
    store.recipe("bitcode", "ar rcS $out/liba.a a.o", files={"a.o": code}, tools=["gcc"])
    said = store("realise", "bitcode", code=1).stderr
    assert "liba.a holds the prefix of bitcode in code for link-time optimisation" in said


@pytest.mark.large
def test_a_program_behind_a_launcher_keeps_its_debugging_data(store, tmp_path):
    # The platform's binutils have no dwp, so the host makes that program.
    write_files(tmp_path / "host", {"main.c": "\nint main(void) { return 0; }"})
    script = "cc -gdwarf-4 -gsplit-dwarf -c main.c; cc main.o -o split; dwp -e split; rm main.dwo"
    subprocess.run(["sh", "-ec", script], cwd=tmp_path / "host", check=True)
    files = {name: (tmp_path / "host" / name).read_bytes() for name in ("split", "split.dwp")}
    script = f"""
        printf 'char *home = "%s";\\nint main(void) {{ return 0; }}' $out >main.c
        gcc -g main.c -o p; cp p p.debug; {LINK}
        install -Dt $out/bin p p.debug split split.dwp
    """
    toml = 'platform = "deb13_amd64_gcc14"'
    store.recipe("launched", script, files=files, tools=["gcc"], toml=toml)
    path = store.realise("launched")
    for name in ("bin/p", "bin/split"):
        assert 'Line 2 of "main.c"' in gdb_lines(path / sidecar(name))
    script += "gcc -c -flto main.c -o $out/main.o"
    store.recipe("launched", script, files=files, tools=["gcc"], toml=toml)
    assert "main.o holds the prefix of launched" in store("realise", "launched", code=1).stderr


def test_a_source_name_that_is_stored_in_pieces_is_not_named(store):
    texts = {
        "pieces": "/build/src/library/a-long-named-other text",
        "data": "/build/src/library/a.txt",
    }
    script = "".join(
        f"""echo '_Alignas(16) const char a[] = "{text}";
        const char *file = "/build/src/library/a-long-named-file.c";' >{name}.c
        gcc -c {name}.c -o $out/lib/{name}.o
        """
        for name, text in texts.items()
    )
    (line,) = (line for line in build(store, "pieces", script).splitlines() if "build time" in line)
    assert "lib/data.o" in line and "lib/pieces.o" not in line
