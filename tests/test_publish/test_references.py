"""Building on top of areas, with the real compiler and CMake."""

import os
import re
import shutil
from pathlib import Path

import pytest

from derivations.errors import Error
from store import api
from store.base import disk
from store.objects.store_path import list_paths
from tests.support.driver import COMMAND, Driver, output_of, write_files

LIBRARY = """
mkdir -p $out/lib64/aotriton.images
gcc -shared -fPIC -Wl,-soname,libaotriton_v2.so.1 kernel.c -o $out/lib64/libaotriton_v2.so.1
ln -s libaotriton_v2.so.1 $out/lib64/libaotriton_v2.so
head -c 100000 /dev/zero > $out/lib64/aotriton.images/gfx942
ln -s lib64 $out/lib
"""
PROGRAM = "mkdir $out/bin; gcc main.c -laotriton_v2 -o $out/bin/answer"
MAIN = '#include <stdio.h>\nint kernel(void);\nint main(void) { printf("%%d", kernel() + %d); }\n'
# Torch's own step is an install(DIRECTORY) of the same form.
CMAKE = """
cmake_minimum_required(VERSION 3.20)
project(stand_in_torch NONE)
install(DIRECTORY $ENV{AOTRITON_INSTALLED_PREFIX}/lib DESTINATION torch)
"""
INSTALL = "AOTRITON_INSTALLED_PREFIX={} cmake -G Ninja -B b .; cmake --install b"


def write_recipes(store, addend):
    kernel = {"kernel.c": "int kernel(void) { return 40; }\n"}
    store.recipe("stand-in-aotriton", LIBRARY, files=kernel, tools=["gcc"])
    files = {"main.c": MAIN % addend}
    store.recipe("answer", PROGRAM, files=files, requires=["stand-in-aotriton"], tools=["gcc"])


@pytest.fixture(scope="module")
def baseline(shared_root, shared_cache, tmp_path_factory):
    folder = tmp_path_factory.mktemp("week").resolve()
    store = Driver(shared_root, shared_cache, folder)
    write_recipes(store, 1)
    store("publish", "answer", "--to", folder / "base", "--view", "main", "--build-requires")
    yield folder / "base"
    disk.remove_tree(str(folder))


def test_a_pull_requests_day(baseline, new_store, as_client, area, tmp_path):
    builder = new_store()
    write_recipes(builder, 2)
    # The baseline is another, read-only mount, as CVMFS is: no hard link can reach it.
    words = [*COMMAND, "realise", "answer", "--reference", baseline]
    done = as_client(builder, baseline, baseline, *words)
    assert done.returncode == 0, done.stderr
    assert [path.name for path in list_paths(str(builder.root))] == ["answer"]
    assert output_of(Path(done.stdout.strip(), "bin/answer")) == "42"
    held, borrowed = (int(output_of("du", "-sb", f).split()[0]) for f in (builder.root, baseline))
    print(f"the store holds {held} bytes, and the baseline {borrowed}")
    assert held < borrowed / 10

    builder("publish", "answer", "--reference", baseline, "--to", area, "--view", "pr")
    (published,) = list_paths(str(area))
    below = {link.split("/")[-2] for link in published.links() if link.startswith(str(baseline))}
    assert below == {"gcc-runtime", "stand-in-aotriton"}
    assert str(area) in builder("retire", "--from", baseline, "--all", code=1).stderr
    disk.remove_tree(str(builder.root))

    output_of("sh", area / "install.sh", tmp_path / "mine", env=os.environ)
    script = '. "$0"/init.sh; answer; echo; "$@"'
    words = ["bash", "-c", script, tmp_path / "mine", *COMMAND, "realise", "answer"]
    assert output_of(*words, env=builder.environment()).split() == ["42", published.location]
    assert output_of(baseline / "views/main/bin/answer") == "41"

    # The same bytes come out with no area.
    plain = new_store("gcc", "shell")
    assert plain.content("answer") == published.manifest.content


def test_an_area_that_hard_links_reach_needs_few_mounts(baseline, new_store, as_client):
    script = f"{PROGRAM}; echo mounts: $(wc -l </proc/self/mountinfo)"
    linking, mounting = new_store(), new_store()
    for builder in (linking, mounting):
        write_recipes(builder, 4)
        needs = {"requires": ["stand-in-aotriton"], "tools": ["gcc"]}
        builder.recipe("answer", script, files={"main.c": MAIN % 4}, **needs)
    words = ["realise", "answer", "--reference", baseline]
    linking(*words)
    assert as_client(mounting, baseline, baseline, *COMMAND, *words).returncode == 0
    few, many = (
        int(re.search(r"mounts: (\d+)", builder("log", "answer").stdout)[1])
        for builder in (linking, mounting)
    )
    assert few < many / 3
    assert linking.content("answer") == mounting.content("answer")


def test_a_baseline_is_enough_to_build_with_no_bubblewrap_and_no_registry(
    baseline, empty_store, tmp_path
):
    write_recipes(empty_store, 3)
    empty_store.cache = tmp_path / "no-downloads"
    (programs := tmp_path / "programs").mkdir()
    empty_store.env["PATH"] = str(programs)
    words = [shutil.which("bwrap"), "--dev-bind", "/", "/", "--unshare-net", *COMMAND]
    words += ["realise", "answer", "--reference", baseline]
    assert output_of(Path(output_of(*words, env=empty_store.environment()), "bin/answer")) == "43"
    assert [path.name for path in list_paths(str(empty_store.root))] == ["answer"]


def require_real_libraries(out):
    library = out / "torch/lib"
    assert not library.is_symlink() and not (library / "libaotriton_v2.so.1").is_symlink()
    assert (library / "libaotriton_v2.so.1").read_bytes().startswith(b"\x7fELF")
    assert os.readlink(library / "libaotriton_v2.so") == "libaotriton_v2.so.1"
    assert (library / "aotriton.images/gfx942").read_bytes() == bytes(100000)


def test_cmake_installs_real_libraries_from_a_borrowed_path(baseline, new_store):
    builder = new_store("cmake", "ninja")
    write_recipes(builder, 1)
    script = INSTALL.format("$STAND_IN_AOTRITON_ROOT")
    script += (
        '\ntest -z "$(find /usr/ $STAND_IN_AOTRITON_ROOT/ -name .cvmfscatalog -o -name scram.d)"'
    )
    files, needs = {"CMakeLists.txt": CMAKE}, ["stand-in-aotriton"]
    builder.recipe("stand-in-torch", script, files=files, requires=needs, tools=["cmake", "ninja"])
    (marker := next(baseline.glob("*/*/stand-in-aotriton/*/lib64")) / ".cvmfscatalog").touch()
    try:
        require_real_libraries(builder.realise("stand-in-torch", "--reference", baseline))
    finally:
        marker.unlink()
    assert not list(builder.root.glob("*/*/stand-in-aotriton"))


def test_another_tools_package_is_an_input_pinned_by_content(baseline, store, area, tmp_path):
    name = f"el8_amd64_gcc13/external/aotriton/0.11-{'a' * 32}"
    (built,) = baseline.glob("*/*/stand-in-aotriton/*/lib64")
    shutil.copytree(built, area / name / "lib", symlinks=True)
    write_files(area / name, {"etc/profile.d/init.sh": "AOTRITON_VERSION=0.11\n"})
    # What cmsBuild makes of a package in its reference area: a folder of links.
    (local := tmp_path / "cmsbuild" / name).mkdir(parents=True)
    for child in ("etc", "lib"):
        (local / child).symlink_to(area / name / child)

    def recipe(digest):
        source = f'[[source]]\npath = "{local}"\ninto = "aotriton"\ncontent = "{digest}"'
        script, files = INSTALL.format("$PWD/aotriton"), {"CMakeLists.txt": CMAKE}
        tools = ["cmake", "ninja"]
        options = {"files": files, "toml": source, "requires": ["gcc-runtime"], "tools": tools}
        store.recipe("stand-in-torch", script, **options)

    recipe("0" * 64)
    recipe(re.search(r"digest (\w{64})", store("path", "stand-in-torch", code=2).stderr)[1])
    require_real_libraries(store.realise("stand-in-torch", "--reference", area))
    (area / name / "lib/aotriton.images/gfx942").unlink()
    assert "find out why it changed" in store("realise", "stand-in-torch", code=2).stderr


def test_a_build_with_the_same_inputs_in_an_area_is_reused(baseline, new_store):
    builder = new_store()
    write_recipes(builder, 1)
    with open(builder.recipes / "answer/recipe.toml", "a") as file:
        file.write('\n[check]\noutputs = ["bin/answer"]\n')
    assert (
        "which had the same inputs" in builder("realise", "answer", "--reference", baseline).stderr
    )


def test_a_path_outlives_the_area_that_it_was_built_on(site, built, area, new_store, tmp_path):
    site.publish(area, built.lib)
    builder = new_store("shell")
    program = builder.realise("greet", "--reference", area) / "bin/greet"
    assert output_of(program) == "hello old" and not (builder.root / built.lib).exists()
    shutil.rmtree(area)
    with builder.context() as context, pytest.raises(Error, match=f"from the area {area}"):
        api.realise(context, api.Request(["greet"]))
    site.publish(tmp_path / "next", built.lib)
    assert not builder("realise", "greet", "--reference", tmp_path / "next").stderr
    assert output_of(program) == "hello old"
