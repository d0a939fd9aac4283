"""store.toml, and the lock files of a project."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from derivations.catalogue import BUILT_IN, Catalogue
from derivations.errors import InputError
from derivations.plan.compiler_flags import languages_of
from derivations.plan.plan_builds import plan
from derivations.recipes.project import find_project, read_project
from derivations.recipes.recipe import Toolchain
from store.context import catalogue_of
from store.settings import Settings
from tests.support.driver import REPOSITORY, output_of, write_files

RECIPES = {
    "recipes/app.toml": 'name = "app"\nversion = "1"\nrequires = ["lib", "lib.gpu"]',
    "recipes/lib.toml": 'name = "lib"\nversion = "2"\noptions.fast = false\n[versions."1"]',
    "recipes/lib.gpu.toml": """\
        name = "lib.gpu"
        version = "1"
        backend.name = "rocm"
        options.targets = ["gfx942"]
        """,
    "recipes/c.toml": 'name = "c"\nversion = "1"\nbuild.system = "cmake"',
}
PROJECT = """\
packages = ["app"]
recipes = ["recipes"]
targets.rocm = ["gfx90a", "gfx1100"]

[set]
lib.version = "1"
lib.fast = true
"""


@pytest.fixture
def folder(tmp_path):
    return write_files(tmp_path / "stack", RECIPES | {"store.toml": PROJECT})


def planned(folder, *names, overrides=(), **settings):
    catalogue = catalogue_of(Settings(project=str(folder), **settings))
    return plan(catalogue, names or catalogue.project.packages, "", overrides)


def dependencies(folder, *names, **options):
    return {step.name: step.derivation for step in planned(folder, *names, **options)[0].needs()}


def test_a_command_takes_the_projects_packages_from_below_it_or_by_flag(store, folder):
    path = store("realise", cwd=folder / "recipes").stdout
    assert "/app/1-" in path
    assert store("--project", folder, "path").stdout == path
    assert store("path", "--project", folder / "store.toml").stdout == path
    assert store("path", "--recipes", folder / "recipes", "app").stdout != path
    assert "needs a NAME" in store("realise", code=2).stderr


def test_versions_options_and_targets_reach_the_whole_graph_and_flags_win(folder):
    found = dependencies(folder)
    assert (found["lib"].version, found["lib"].options) == ("1", {"fast": "1"})
    assert found["lib.gpu"].backend.targets == ("gfx90a", "gfx1100")
    found = dependencies(folder, overrides=["lib.fast=no", "lib.gpu.targets=gfx950"])
    assert (found["lib"].version, found["lib"].options) == ("1", {"fast": "0"})
    assert found["lib.gpu"].backend.targets == ("gfx950",)
    assert dependencies(folder, "app", "lib@2")["lib"].version == "2"
    assert planned(folder, "c")[0].name == "c"


def test_the_projects_recipes_come_after_flags_and_before_settings(folder, tmp_path):
    other = str(write_files(tmp_path / "other", {"c.toml": 'name = "c"\nversion = "9"'}))
    assert planned(folder, "c", recipes=(other,))[0].derivation.version == "1"
    assert planned(folder, "c", first_recipes=(other,))[0].derivation.version == "9"


def test_flags_move_only_the_ids_of_builds_that_have_their_compiler(folder):
    def ids(flags):
        (folder / "store.toml").write_text(f"{PROJECT}[flags]\n{flags}")
        return [step.id for step in planned(folder, "c", "app", "gcc")]

    plain, flagged = ids(""), ids('c = ["-O3"]')
    assert flagged[0] != plain[0] and flagged[1:] == plain[1:]
    assert ids('cuda = ["-O3"]\nfortran = ["-O3"]') == ids('c = ["-O3"]\nskip = ["c"]') == plain


@pytest.mark.parametrize(
    ("tool", "keys"), [("gcc", {"c", "cxx"}), ("cuda", {"cuda"}), ("hipcc", {"hip"})]
)
def test_a_compiler_takes_the_flags_of_its_recipes_language(tool, keys):
    (step,) = plan(Catalogue(), [tool])
    assert set(languages_of(step.recipe.toolchain).values()) == keys


def test_a_gpus_compiler_is_known_by_its_name_in_any_recipe():
    assert list(languages_of(Toolchain(("bin/nvcc", "bin/hipcc"))).values()) == ["cuda", "hip"]


def test_flags_reach_a_compiler_that_a_script_calls_and_win(store, folder):
    flags = (
        """[flags]\nc = ['-DWHO="it $s; c"']\ncxx = ["-DWHO=1"]\nlink = ["-Wl,--defsym=mark=0"]"""
    )
    (folder / "store.toml").write_text(flags)
    source = "#include <stdio.h>\nint main(void) { puts(WHO); }"
    script = "mkdir $out/bin; gcc -DWHO=0 who.c -o $out/bin/who; nm $out/bin/who | grep -w mark"
    store.recipe("flagged", script, files={"who.c": source}, tools=["gcc"])
    assert output_of(store.realise("flagged", "--project", folder) / "bin/who") == "it $s; c"


@pytest.mark.parametrize(
    "saved",
    [
        PROJECT.replace("\n", "\r\n").encode("utf-8-sig"),
        PROJECT.encode("utf-16"),
        PROJECT.replace("lib.version", '"lib.version"').encode(),
        PROJECT.replace("lib.", "").replace("[set]", "[set.lib]").encode(),
    ],
)
def test_a_project_means_the_same_however_it_is_saved(folder, saved):
    clean = planned(folder)[0].id
    (folder / "store.toml").write_bytes(saved)
    assert planned(folder)[0].id == clean


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('package = ["app"]', "unknown key package"),
        ('trusted-keys = ["k.pub"]', "not whom to trust"),
        ('platform = "el8"', "no platform named el8"),
        ('stand-ins = ["lib"]', "provides nothing"),
        ("set.lib.version = 1.10", "not a version"),
        ('set.lib.version = "3"', "no version 3"),
        ("set.lib.fats = true", "no option fats"),
        ('set.lib.fast = "quite"', "cannot be 'quite'"),
        ("set.lob.fast = true", "no recipe named lob"),
        ("set.fast = true", "names no package"),
        ('flags.c = ["-O3 -g"]', "not one flag"),
        ('flags.skip = ["lob"]', "no recipe named lob"),
        ('flags.case = [{ c = ["-O3"] }]', "no condition"),
        ('flags.case = [{ when.package = "c", c = ["-O3 -g"] }]', "not one flag"),
        ('flags.case = [{ when.package = "lob", lto = true }]', "no recipe named lob"),
        ('flags.case = [{ when.package = "pypi:lib", lto = true }]', "not under [pypi]"),
        ('flags.case = [{ when.package = "lib", lto = true }]', "nothing in it is compiled"),
        ('flags.case = [{ when.processor = "amd64", lto = true }]', "amd64"),
        ('targets.cpu = ["haswell"]', "not a CPU target"),
        ('targets.rocm = ["sm_90"]', "not a target"),
    ],
)
def test_a_mistake_is_named_with_its_line(folder, line, said):
    (folder / "store.toml").write_text(f'recipes = ["recipes"]\n{line}')
    with pytest.raises(InputError) as caught:
        planned(folder, "app")
    assert "store.toml:2: " in caught.value.message and said in caught.value.message


def test_a_version_that_the_stack_does_not_take_is_refused(folder):
    write_files(folder, {"recipes/app.toml": 'name = "app"\nversion = "1"\nrequires = ["lib@2"]'})
    with pytest.raises(InputError, match="has no effect"):
        planned(folder)


def test_a_file_under_a_near_name_is_not_ignored(folder):
    (folder / "store.toml").rename(folder / "store.toml.txt")
    with pytest.raises(InputError, match="would be ignored"):
        find_project(str(folder))


@pytest.mark.skipif(os.getuid() != 0, reason="only root can make another user's file")
def test_another_users_file_in_a_public_directory_is_refused(folder):
    os.chown(folder / "store.toml", 4321, 4321)
    assert find_project(str(folder))
    folder.chmod(0o1777)
    with pytest.raises(InputError, match="another user's"):
        find_project(str(folder / "recipes"))


def test_a_bad_project_or_system_changes_no_lock_file(store, folder):
    store("realise", cwd=folder)
    before = (folder / "store.lock").read_bytes()
    write_files(folder, {"recipes/c.toml": 'name = "c"\nversion = "1"\nbuild.system = "scons"'})
    assert "no system named scons" in store("lock", "gcc", "c", cwd=folder, code=2).stderr
    (folder / "store.toml").write_text("packages = [")
    assert "store.toml:1" in store("lock", cwd=folder, code=2).stderr
    assert (folder / "store.lock").read_bytes() == before and not (folder / "locks").exists()


@pytest.mark.parametrize(
    "words",
    [
        ["run", "tool", "--", "true"],
        ["shell", "tool", "--", "true"],
        ["audit", "tool"],
        ["export", "tool", "--to", "out"],
        ["publish", "tool", "--to", "area"],
    ],
    ids=lambda words: words[0],
)
def test_every_command_that_builds_writes_the_lock_file_that_realise_does(store, folder, words):
    tool = 'name = "tool"\nversion = "1"\nbuild.script = "echo locked > $out/file"'
    write_files(folder, {"recipes/tool.toml": tool})
    store(*words, cwd=folder)
    written = (folder / "store.lock").read_text()
    (folder / "store.lock").unlink()
    store("realise", "tool", cwd=folder)
    assert (folder / "store.lock").read_text() == written and "shell@" in written


@pytest.mark.parametrize("command", ["realise", "accept"])
def test_a_lock_file_of_a_newer_format_asks_for_an_upgrade(empty_store, folder, command):
    (folder / "store.lock").write_text(newer := '{"format": 99, "targets": []}')
    said = empty_store(command, cwd=folder, code=2).stderr
    assert "has format 99" in said and "upgrade store" in said and "delete" not in said
    assert (folder / "store.lock").read_text() == newer


def test_a_built_in_recipe_is_locked_in_the_project_and_never_in_the_tool(store, folder):
    before = planned(folder, "meson")[0]
    shipped = f"{BUILT_IN}/meson/meson-1.el8_amd64_gcc13.lock"
    stamp = os.stat(shipped).st_mtime_ns
    own = folder / "locks" / os.path.basename(shipped)
    assert store("lock", "meson", cwd=folder).stdout == f"{own}\n"
    own.write_text(own.read_text().replace(before.pins[0].sha256, "0" * 64))
    assert planned(folder, "meson")[0].pins[0].sha256 == "0" * 64
    store.env["STORE_RECIPES"] = ""
    assert "installed tool" in store("lock", "meson", code=2).stderr
    assert os.stat(shipped).st_mtime_ns == stamp


def test_the_project_lock_covers_a_table_of_targets_only_where_it_is_used(folder):
    def entries(*names):
        catalogue = Catalogue([], read_project(str(folder)))
        plan(catalogue, names, "deb13_amd64_gcc14")
        return catalogue.used["deb13_amd64_gcc14"]

    (folder / "store.toml").write_text("")
    assert "backends/rocm" not in entries("gcc")
    assert entries("rocblas")["backends/rocm"]


def test_an_upgrade_that_would_move_ids_waits_to_be_accepted(store, folder, tmp_path):
    release = tmp_path / "release"
    shutil.copytree(REPOSITORY / "derivations", release / "derivations")
    shutil.copy(REPOSITORY / "cli.py", release)
    for name in ("store", "sandbox"):
        (release / name).symlink_to(REPOSITORY / name)

    def upgraded(file, old, new, *words):
        path = release / "derivations" / file
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        command = [sys.executable, release / "cli.py", *words]
        return subprocess.run(
            command, cwd=folder, env=store.environment(), capture_output=True, text=True
        )

    store("lock", "c", cwd=folder)
    path = store("path", "c", cwd=folder).stdout
    assert upgraded("catalogue/ninja/recipe.toml", "The ninja", "A", "path", "c").stdout == path
    assert upgraded("catalogue/flex/recipe.toml", "yylex", "yy", "path", "c").stdout == path
    refused = upgraded("catalogue/systems/cmake.toml", "Release", "Debug", "realise", "c")
    assert refused.returncode == 2 and "systems/cmake: changed" in refused.stderr
    assert "store accept" in refused.stderr
    accepted = upgraded("recipes/platforms.py", "\nRULES = ", "\nRULES = 1 + ", "accept", "--json")
    assert {row["entry"] for row in json.loads(accepted.stdout)} == {"rules", "systems/cmake"}
    assert upgraded("recipes/platforms.py", "", "", "path", "c").stdout not in ("", path)
    assert "the build rules" in store("path", "c", cwd=folder, code=2).stderr
