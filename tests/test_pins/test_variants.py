"""Pins over a package that has variants, as torch has. Here that package is `flame`."""

import json
import re

import pytest

from derivations.derivation import closure
from derivations.errors import InputError
from derivations.plan.plan_builds import plan
from tests.support.driver import Driver, write_files
from tests.test_imports.registries import add_wheel
from tests.test_pins.test_sources import add_source, refusal

NATIVE = "cp312-cp312-manylinux_2_28_x86_64"
CPU, CUDA = 'packages = ["py3-flame"]', 'packages = ["py3-flame-cuda"]'
BOTH = 'packages = ["py3-flame", "py3-flame-cuda"]'
VARIANT = """
name = "py3-{package}{suffix}"
version = "{versions[0]}"
backend.name = "{backend}"
build.script = '''install -D <(echo 'BUILD = "{backend}"') $out/$site_packages/{package}.py'''
"""


def add_variant(project, package, backend, more, *versions):
    suffix = "" if backend == "cpu" else f"-{backend}"
    text = VARIANT.format(package=package, suffix=suffix, backend=backend, versions=versions)
    write_files(project.store.recipes, {f"py3-{package}{suffix}.toml": text + more})


@pytest.fixture
def flame(project, web):
    """`sight` 7 extends flame 2.6 for two backends, and brings `picture`. `zoo` needs sight."""
    for backend, suffix, libraries in (
        ("cpu", "", ["flame"]),
        ("cuda", "-cuda", ["flame", "flame_cuda"]),
    ):
        more = f"""requires = ["python3"]\nprovides.pypi = ["flame"]\nrun.scram.libs = {libraries}
            [versions."2.6.0"]\n[versions."2.5.0"]\n[versions."2.4.0"]"""
        add_variant(project, "flame", backend, more, "2.6.0")
        more = f"""provides.pypi = ["sight"]
            versions.7.requires = ["py3-flame{suffix}@2.6.0", "pictures"]
            versions.6.requires = ["py3-flame{suffix}@2.5.0"]"""
        add_variant(project, "sight", backend, more, "7")
    table = 'import = { registry = "pypi", packages = ["picture==1"] }'
    project.store.recipe("pictures", toml=table, requires=["python3"])
    for version in ("1", "2"):
        add_wheel(web, "picture", version, {"picture.py": ""})
    add_wheel(web, "sight", "9", {"sight.py": ""}, ["flame"])
    add_wheel(web, "zoo", "1", {"zoo.py": "import sight, picture"}, ["sight", "flame", "picture"])
    return project


def variants_in(project, *names):
    with project.context() as context:
        steps = closure(plan(context.catalogue, names), "run", "run-only")
    return {f"{s.name}@{s.derivation.version}" for s in steps if s.derivation.backend}


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        (CPU, {"py3-flame@2.6.0", "py3-sight@7"}),
        (CUDA, {"py3-flame-cuda@2.6.0", "py3-sight-cuda@7"}),
        ('packages = ["py3-flame@2.5.0"]', {"py3-flame@2.5.0", "py3-sight@6"}),
    ],
)
def test_a_pin_gets_the_extension_for_the_projects_variant(flame, head, expected):
    assert "sight" not in flame.lock('zoo = "*"', head)
    assert variants_in(flame, "pins") == variants_in(flame, "pypi:zoo") == expected


def test_each_backend_runs_with_its_own_extension(flame):
    assert list(flame.lock('zoo = "*"', BOTH)) == ["zoo"]
    for backend in ("cpu", "cuda"):
        flame.store.env["STORE_BACKEND"] = backend
        code = "import zoo, flame; print(flame.BUILD, zoo.sight.BUILD)"
        assert flame.python(code) == f"{backend} {backend}"


def test_another_backend_needs_no_new_lock_and_another_version_does(flame):
    flame.lock('zoo = "*"', CPU)
    flame.write('zoo = "*"', CUDA)
    assert variants_in(flame, "pins") == {"py3-flame-cuda@2.6.0", "py3-sight-cuda@7"}
    flame.write('zoo = "*"', 'packages = ["py3-flame@2.4.0"]')
    with pytest.raises(InputError, match="which its requires do not hold"):
        flame.steps("pins")


def test_an_extension_and_what_it_brings_are_held_only_while_it_is_needed(flame, web):
    assert list(flame.lock('zoo = "*"\npicture = "*"', CPU)) == ["zoo"]
    web.requests.clear()
    flame.lock('zoo = "*"\npicture = "*"', CPU)
    assert not web.requests
    assert flame.lock('picture = "*"', CPU)["picture"]["version"] == "2"
    assert "py3-sight@7" not in variants_in(flame, "pins")


@pytest.mark.parametrize(
    ("pins", "head", "said"),
    [
        ('sight = ">8"', CPU, "excludes the version 7 that py3-sight has"),
        ("sight = { no-binary = false }", CPU, "py3-sight@7 is for py3-flame@2.6.0"),
        ("", 'packages = ["py3-flame@2.4.0"]', "py3-sight@6 is for py3-flame@2.5.0"),
    ],
)
def test_the_index_serves_what_no_extension_fits(flame, caplog, pins, head, said):
    flame.lock('zoo = "*"', CPU)
    assert flame.lock(f'zoo = "*"\n{pins}', head)["sight"]["version"] == "9"
    assert said in caplog.text and "pypi+sight" in flame.steps("pins")


def test_a_backend_without_the_extension_is_named(flame, caplog):
    (flame.store.recipes / "py3-sight.toml").unlink()
    flame.lock('zoo = "*"', BOTH)
    assert "no recipe gives sight for py3-flame 2.6.0" in caplog.text


def test_a_package_that_only_one_backend_has_is_named(flame, caplog):
    recipe = flame.store.recipes / "py3-flame.toml"
    recipe.write_text(recipe.read_text().replace('pypi = ["flame"]', 'pypi = ["flame", "spark"]'))
    flame.lock('spark = "*"\nzoo = "*"', BOTH)
    (warning,) = caplog.messages
    assert "use spark of py3-flame, and will lack it where py3-flame-cuda is" in warning


def test_a_lock_file_that_pins_the_package_stays_in_use(flame, tmp_path):
    (recipe := flame.store.recipes / "py3-sight.toml").rename(tmp_path / "later")
    flame.lock('zoo = "*"', CPU)
    (tmp_path / "later").rename(recipe)
    assert "pypi+sight" in flame.steps("pins")
    assert "sight" not in flame.lock('zoo = "*"', CPU)


@pytest.fixture(scope="module")
def compiled(shared_root, shared_cache, tmp_path_factory):
    """Libraries that load flame's: by its C++ interface in three ways, and by its C interface."""
    top = tmp_path_factory.mktemp("compiled")
    sources = {
        "cxx.cc": "#include <string>\nvoid burn(const std::string &); void f() { burn({}); }",
        "c.c": "void burn(); void f() { burn(); }",
    }
    script = """for name in flame flame_cuda; do gcc -shared -xc /dev/null -o lib$name.so; done
    link='-shared -fPIC -L. -Wl,--no-as-needed -lflame'
    g++ cxx.cc $link -o new.so; g++ cxx.cc $link -lflame_cuda -o cuda.so
    g++ cxx.cc $link -D_GLIBCXX_USE_CXX11_ABI=0 -o old.so; gcc c.c $link -o c.so"""
    store = Driver(shared_root, shared_cache, top)
    store("run", "gcc", "--", "sh", "-ec", script, cwd=write_files(top, sources))
    return lambda kind: {"ops/ops.so": (top / f"{kind}.so").read_bytes()}


FOREIGN = [
    ("cuda", "flame==2.6.0", "flame==2.6.0 with libflame_cuda.so, which py3-flame 2.6.0 lacks"),
    ("old", "flame==2.6.0", "flame==2.6.0 with the old C\\+\\+ ABI, which py3-flame 2.6.0 lacks"),
    ("new", "flame==2.5.0", "flame==2.5.0, and not for py3-flame 2.6.0"),
]
# The solver itself would pass over a wheel that asks for another version.
OPS = 'ops = { dependencies = ["flame"] }'


@pytest.mark.parametrize(("kind", "needs", "said"), FOREIGN)
def test_a_foreign_wheel_gives_way_to_its_own_source(flame, web, compiled, kind, needs, said):
    add_wheel(web, "ops", "2", compiled(kind), [needs], NATIVE)
    add_source(web, "ops", "1")
    assert re.search(f"ops-2-.* was built for {said}.*no source.*git", refusal(flame, OPS, CPU))
    assert not list(flame.top.glob("locks/pins*"))
    add_source(web, "ops", "2")
    flame.write(OPS, CPU)
    assert re.search(
        f"from source, as its wheel was built for {said}", flame("lock", "--refresh").stderr
    )
    assert flame.lock(OPS, CPU)["ops"]["file"] == "ops-2.tar.gz"


@pytest.mark.parametrize(
    ("kind", "needs", "head"),
    [("new", "flame==2.6.*", CPU), ("c", "flame", CPU), ("cuda", "flame==2.6.0", CUDA)],
)
def test_a_wheel_that_fits_is_taken(flame, web, compiled, caplog, kind, needs, head):
    add_wheel(web, "ops", "1", compiled(kind), [needs], NATIVE)
    add_source(web, "ops", "1")
    assert flame.lock('ops = "*"', head)["ops"]["file"].endswith(".whl") and not caplog.text


def test_a_wheel_that_does_not_say_what_it_was_built_for(flame, web, compiled, caplog):
    for name in ("bare", "ops"):
        add_wheel(web, name, "1", compiled("new"), [], NATIVE)
    add_source(web, "ops", "1")
    locked = flame.lock('bare = "*"\nops = "*"', CPU)
    assert locked["ops"]["file"] == "ops-1.tar.gz"
    assert "py3-flame" in flame.steps("pypi+ops")
    assert re.search("bare-1-.* does not say that it was built for py3-flame 2.6.0", caplog.text)


@pytest.mark.parametrize(("pins", "head"), [("ops.no-binary = false", CPU), ('ops = "*"', BOTH)])
def test_a_wheel_that_is_wanted_stays_with_a_warning(flame, web, compiled, caplog, pins, head):
    add_wheel(web, "ops", "1", compiled("cuda"), ["flame==2.6.0"], NATIVE)
    add_source(web, "ops", "1")
    assert flame.lock(pins, head)["ops"]["file"].endswith(".whl")
    assert "libflame_cuda.so, which py3-flame 2.6.0 lacks" in caplog.text


@pytest.mark.parametrize("pin", ['ops = "*"', 'ops = "==1"'])
def test_a_foreign_wheel_with_no_source_gives_way_to_a_pure_one(flame, web, compiled, pin):
    stable = "cp39-abi3-manylinux_2_28_x86_64"
    add_wheel(web, "ops", "1", compiled("cuda"), ["flame==2.6.0"], stable)
    said = refusal(flame, pin, CPU)
    assert "no source" in said and "Python 3.9" not in said
    add_wheel(web, "ops", "1", {"ops.py": ""}, ["flame"])
    flame.write(pin, CUDA)
    flame("lock", "--refresh")
    assert flame.lock(pin, CUDA)["ops"]["file"] == f"ops-1-{stable}.whl"
    flame.write(pin, CPU)
    assert "another wheel, as ops-1-cp39" in flame("lock").stderr
    assert flame.lock(pin, CPU)["ops"]["file"] == "ops-1-py3-none-any.whl"


def test_the_variant_that_a_wheel_wants_is_named(flame, web, compiled):
    add_wheel(web, "ops", "1", compiled("cuda"), ["flame==2.6.0"], NATIVE)
    assert "write py3-flame-cuda in place of py3-flame in `packages`" in refusal(flame, OPS, CPU)


def test_a_wheel_is_held_against_a_pin_of_the_package_too(flame, web, compiled, caplog):
    add_wheel(
        web, "flame", "2.6.0", {"libflame.so": compiled("libflame")["ops/ops.so"]}, [], NATIVE
    )
    add_wheel(web, "ops", "1", compiled("new"), ["flame>=2"], NATIVE)
    flame.lock('ops = "*"')
    assert "does not say that it was built for flame 2.6.0" in caplog.text


def import_ops(flame, required):
    table = 'import = { registry = "pypi", packages = ["ops"] }'
    return flame.store.recipe("uses-ops", toml=table, requires=[required])


def test_an_import_takes_no_foreign_wheel(flame, web, compiled):
    add_wheel(web, "ops", "1", compiled("cuda"), ["flame==2.6.0"], NATIVE)
    recipe = import_ops(flame, "py3-flame")
    assert "in place of py3-flame in `requires`" in flame.store("lock", "uses-ops", code=1).stderr
    add_source(web, "ops", "1")
    flame.store("lock", "uses-ops", "--refresh")
    (file,) = recipe.glob("*.lock")
    assert [pin["file"] for pin in json.loads(file.read_text())["packages"]] == ["ops-1.tar.gz"]


@pytest.mark.parametrize(
    ("kind", "needs", "before", "after"),
    [
        ("cuda", ["flame==2.6.0"], CUDA, CPU),
        ("new", ["flame==2.6.*"], CPU, 'packages = ["py3-flame@2.5.0"]'),
    ],
)
def test_a_wheel_is_compared_again_when_the_variant_changes(
    flame, web, compiled, kind, needs, before, after
):
    add_wheel(web, "ops", "1", compiled(kind), needs, NATIVE)
    add_source(web, "ops", "1")
    assert flame.lock(OPS, before)["ops"]["file"].endswith(".whl")
    flame.write(OPS, after)
    with pytest.raises(InputError, match=r"compared with py3-flame.*, and not with") as caught:
        flame.steps("pins")
    assert "store lock pins" in caught.value.hint
    assert flame.lock(OPS, after)["ops"]["file"] == "ops-1.tar.gz"
    assert "pypi+ops" in flame.steps("pins")


def test_a_wheel_is_compared_again_when_a_recipe_replaces_the_pin_it_loads(flame, web, compiled):
    add_wheel(
        web, "flame", "2.6.0", {"libflame.so": compiled("libflame")["ops/ops.so"]}, [], NATIVE
    )
    add_wheel(web, "ops", "1", compiled("old"), ["flame==2.6.0"], NATIVE)
    flame.lock(OPS)
    assert "pypi+flame" in flame.steps("pins")
    flame.write(OPS, CPU)
    with pytest.raises(InputError, match=r"compared with flame 2.6.0, and not with py3-flame"):
        flame.steps("pins")


def test_an_imports_wheel_is_compared_again_when_the_variant_changes(flame, web, compiled):
    add_wheel(web, "ops", "1", compiled("cuda"), ["flame==2.6.0"], NATIVE)
    import_ops(flame, "py3-flame-cuda")
    flame.lock('picture = "*"', names=("pins", "uses-ops"))
    assert "uses-ops" in flame.steps("uses-ops")
    import_ops(flame, "py3-flame")
    with pytest.raises(InputError, match=r"compared with py3-flame-cuda 2.6.0, and not with"):
        flame.steps("uses-ops")


def test_an_imports_wheel_is_compared_with_a_stand_in(flame, web, compiled):
    add_wheel(web, "ops", "1", compiled("cuda"), ["flame==2.6.0"], NATIVE)
    import_ops(flame, "python3")
    flame.write('picture = "*"', 'stand-ins = ["py3-flame"]')
    assert "which py3-flame 2.6.0 lacks" in flame("lock", "uses-ops", code=1).stderr
