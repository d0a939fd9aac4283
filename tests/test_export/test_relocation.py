"""Files that hold an absolute path, and files that must stay as they are."""

import os
import struct
import tracemalloc

import pytest

from derivations.errors import Error
from store.objects.embedded_prefixes import mapped_back
from tests.support.driver import opened, output_of
from tests.support.exports import export_to

WHERE = 'int puts(); int main() { puts(OUT "/share/data"); }'


@pytest.fixture
def sited(store):
    script = """
        mkdir -p $out/bin $out/share $out/lib/pkgconfig $out/lib/cmake
        gcc -DOUT=\\"$out\\" where.c -o $out/bin/where
        echo data >$out/share/data
        for file in share/plain share/module.lua lib/pkgconfig/x.pc lib/cmake/x.cmake; do
            echo "a=$out/lib b=$GCC_RUNTIME_ROOT c=$out" >$out/$file
        done
    """
    store.recipe("sited", script, files={"where.c": WHERE}, tools=["gcc"])
    return store


def own(tree, name="sited"):
    (path,) = tree.glob(f"el8*/external/{name}/*")
    return path


def assert_prepared_for(tree, place):
    path, runtime = (place / own(tree, n).relative_to(tree) for n in ("sited", "gcc-runtime"))
    assert os.path.normpath(output_of(tree / "bin/where")) == f"{path}/share/data"
    for name in ("share/plain", "share/module.lua"):
        assert (tree / name).read_text() == f"a={path}/lib b={runtime} c={path}\n"


def long_place(folder, length):
    place = folder / "with space"
    while (missing := length - len(str(place))) > 0:
        place /= "x" * (max(missing - 1, 1) if missing < 200 else 100)
    return place


def test_sites_are_listed_and_rewritten_after_each_move(sited, tmp_path):
    tree = export_to(sited, tmp_path / "first", "sited")
    assert_prepared_for(tree, tree)
    listed = {os.path.basename(name) for name in (tree / ".store/sites.txt").read_text().split()}
    assert listed == {"where", "plain", "module.lua"}
    for name in ("a much longer 'name' with $x", "é"):
        tree = tree.rename(tmp_path / name)
        output_of(tree / "bin/store-relocate")
        assert_prepared_for(tree, tree)
    path, original = opened(own(tree)), opened(sited.path("sited"))
    for name, entry in path.tree.items():
        if entry.sites:
            here, there = (
                b"".join(mapped_back(f"{p.location}/{name}", entry, p.site_values))
                for p in (path, original)
            )
            assert here == there


def test_prefix_prepares_a_tree_for_another_place(sited, tmp_path):
    final = tmp_path / "final"
    tree = export_to(sited, tmp_path / "staged", "sited", prefix=str(final))
    assert_prepared_for(tree, final)
    for file in filter(os.path.isfile, tree.rglob("*")):
        data = file.read_bytes()
        assert bytes(tree) not in data and bytes(sited.root) not in data, file
    output_of(tree / "bin/store-relocate", tmp_path / "other")
    assert_prepared_for(tree, tmp_path / "other")


def test_a_place_too_long_for_a_c_string_is_refused_before_anything_is_written(
    sited, host, tmp_path
):
    place = long_place(tmp_path, 250)
    with pytest.raises(Error, match=r"bin/where has room for a prefix of 256 bytes, .* has 3\d\d"):
        export_to(sited, place, "sited")
    assert not (tmp_path / "with space").exists()
    tree = export_to(sited, host.folder / "tree", "sited")
    refused = host.run(tree / "bin/store-relocate", place, code=1)
    assert "bin/where has room for a prefix of" in refused.stderr and "has 250" in refused.stderr
    assert_prepared_for(tree, tree)


def test_relocating_a_read_only_tree_says_what_to_do(sited, host, tmp_path):
    tree = export_to(sited, tmp_path / "tree", "sited", link=True)
    assert "writable copy" in host.run(tree / "bin/store-relocate", code=1).stderr


@pytest.mark.parametrize("length", [130, 270])
def test_scripts_run_under_a_long_root_with_a_space(store, host, tmp_path, length):
    files = {
        "with-argument": "#!/usr/bin/python3 -O\nprint(__debug__)",
        "by-env": "#!/usr/bin/env python3\nprint(__debug__)",
    }
    store.recipe("scripts", "install -Dt $out/bin *", files=files, requires=["python3"])
    place = long_place(tmp_path, length)
    place.parent.mkdir(parents=True, exist_ok=True)
    tree = export_to(store, tmp_path / "first", "scripts", link=True).rename(place)
    for folder in (tree / "bin", own(tree, "scripts") / "bin"):
        assert [host(folder / name) for name in files] == ["False", "True"]
        # An old kernel reads 127 bytes. It need not see the comment that ends the line.
        assert all(b"' " in (folder / name).read_bytes()[:127] for name in files)


def test_program_headers_and_gpu_code_survive_in_bounded_memory(store, tmp_path):
    size = 64 << 20
    files = {
        "fat.s": f'.section .hip_fatbin,"a"\n.balign 4096\n.ascii "GPU"\n.fill {size - 3},1,7\n',
        "fat.c": "const char *where(void) { return OUT; }",
        "main.c": "char *where(); int main() { return *where() != '/'; }",
    }
    script = """
        export CCACHE_DISABLE=1
        mkdir $out/bin $out/lib $out/share
        gcc -shared -fPIC -DOUT=\\"$out\\" -Wa,--noexecstack fat.[cs] -o $out/lib/libfat.so
        gcc -fPIE -pie main.c -L$out/lib -lfat -o $out/bin/pie
        gcc -no-pie main.c -L$out/lib -lfat -o $out/bin/fixed
        for file in lib/libfat.so bin/pie bin/fixed; do
            { stat -c %s $out/$file; od -N4096 -An -v -tx1 $out/$file; } >$out/share/${file#*/}
        done
    """
    store.recipe("fat", script, files=files, tools=["gcc"])
    store.realise("fat")
    tracemalloc.start()
    try:
        tree = export_to(store, tmp_path / "out", "fat")
        assert tracemalloc.get_traced_memory()[1] < size / 2
    finally:
        tracemalloc.stop()
    for name in ("lib/libfat.so", "bin/pie", "bin/fixed"):
        length, head = (tree / "share" / name[4:]).read_text().split("\n", 1)
        data = (own(tree, "fat") / name).read_bytes()
        end = 64 + 56 * struct.unpack_from("<H", data, 56)[0]
        assert (len(data), data[:end]) == (int(length), bytes.fromhex(head)[:end])
    library = (tree / "lib/libfat.so").read_bytes()
    start = library.index(b"GPU\7")
    assert start % 4096 == 0 and library.count(7, start, start + size) == size - 3
    assert output_of(tree / "bin/pie") == output_of(tree / "bin/fixed") == ""
