"""A sealed ELF program sees its own name and file."""

import pytest

from store.audit.regenerate_and_compare import audit_view
from tests.support.driver import output_of
from tests.support.exports import export_to
from tests.support.images import unpack_image
from tests.support.trees import KINDS, tree_of

SELF = r"""
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
const char prefix[] = PREFIX, padding[300000] = {1};
int main(int argc, char **argv) {
    if (argc == 1) return execl("/proc/self/exe", "again", "word", NULL);
    if (argc == 3) return !puts(prefix);
    char file[5000] = "", data[20] = "absent";
    readlink("/proc/self/exe", file, 4096);
    printf("%s %s ", argv[0], strrchr(file, '/') + 1);
    FILE *found = fopen(strcat(strcat(dirname(file), "/../share/"), argv[1]), "r");
    if (found) fscanf(found, "%19s", data);
    puts(data);
}
"""


@pytest.fixture(
    scope="module",
    params=["el8_amd64_gcc13", pytest.param("deb13_amd64_gcc14", marks=pytest.mark.large)],
)
def built(request, module_store):
    store, on = module_store, f'platform = "{request.param}"\n'
    script = """
        mkdir $out/bin $out/share; echo own >$out/share/word
        cc -w -DPREFIX='""' self.c -o $out/bin/self
        cc -w -DPREFIX=\\"$out\\" self.c -o $out/bin/sited
    """
    check = """check.script = 'test "$(self)" = "again self own"'"""
    store.recipe("self", script, files={"self.c": SELF}, tools=["gcc"], toml=on + check)
    store.recipe(
        "self-plugin", "mkdir $out/share; echo other >$out/share/plugin", requires=["self"], toml=on
    )
    return store


@pytest.mark.parametrize("kind", KINDS)
def test_a_program_finds_its_data_and_starts_itself_again(built, kind, tmp_path):
    top = tree_of(kind, built, "self" if kind == "path" else "self-plugin", tmp_path)
    for name in ("self", "sited"):
        assert output_of(top / "bin" / name) == f"again {name} own"
        found = output_of(top / "bin" / name, "plugin")
        assert found.endswith("absent" if kind == "path" else "other")
    if kind == "export":
        output_of(top / "bin/store-relocate")
    own = output_of(top / "bin/sited", "its", "prefix").rstrip("/")
    assert own.startswith(str(tmp_path if kind in ("export", "area") else built.root))
    assert output_of(f"{own}/bin/sited", "its", "prefix").rstrip("/") == own


@pytest.mark.parametrize("kind", ["export", "area"])
def test_verify_and_audit_cover_the_prefixs_copy_of_a_program(built, kind, tmp_path):
    top = tree_of(kind, built, "self-plugin", tmp_path)
    if kind == "export":
        output_of(top / "bin/store-relocate")
    built("verify", whole := top if kind == "export" else tmp_path / "area")
    assert audit_view(str(top)).verdict == "match"
    data = (copy := top / ".store/cpu/bin/sited").read_bytes()
    copy.unlink()
    copy.write_bytes(data[:-1] + b"?")
    copy.chmod(0o555)
    assert "bin/sited" in built("verify", whole, code=1).stdout


@pytest.mark.large
def test_an_images_copy_of_a_program_holds_the_images_prefix(built, tmp_path):
    built("export", "self-plugin", "--to", image := tmp_path / "self.oci.tar")
    unpack_image(image, tmp_path / "root")
    built("verify", top := tmp_path / "root/opt/store-export")
    assert output_of(top / "bin/sited", "its", "prefix").startswith("/opt/store-export/")


def test_gcc_compiles_in_an_export_whose_name_has_a_space(store, tmp_path):
    tree = export_to(store, tmp_path / "with space", "gcc", link=True)
    (tmp_path / "a.cpp").write_text("#include <iostream>\nint main() { std::cout << 42; }")
    output_of(tree / "bin/g++", "a.cpp", cwd=tmp_path, env={"PATH": "/usr/bin:/bin"})
    assert output_of(tmp_path / "a.out") == "42"
    assert (
        "with space"
        in output_of("ldd", tmp_path / "a.out").partition("libstdc++")[2].split("\n")[0]
    )
