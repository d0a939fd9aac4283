"""Platforms that are like another, and platforms for another processor."""

import json
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from derivations.catalogue import Catalogue
from derivations.errors import InputError
from derivations.plan.plan_builds import plan
from tests.support.driver import write_files

EL8 = "el8_amd64_gcc13"


def planned(folder, platform, names, **files):
    files = {f"{name}.toml": text for name, text in files.items()}
    write_files(folder, {"platforms/mine.toml": platform, **files})
    return plan(Catalogue([str(folder)]), names, "mine")


def test_a_platform_takes_the_recipes_and_lock_files_of_the_one_it_is_like(tmp_path):
    (mine,) = planned(tmp_path, f'like = "{EL8}"', ["python3"])
    (theirs,) = plan(Catalogue(), ["python3"], EL8)
    assert mine.path.startswith("mine/") and mine.id != theirs.id
    assert mine.pins == theirs.pins != ()


@pytest.mark.parametrize(
    "change", ['glibc = "2.9"', 'processor = "aarch64"', 'debian-suites = ["trixie"]']
)
def test_lock_files_do_not_serve_a_platform_that_their_pins_may_not_suit(tmp_path, change):
    with pytest.raises(InputError, match=r"\.mine\.lock is missing"):
        planned(tmp_path, f'like = "{EL8}"\n{change}', ["gcc-runtime"])


def test_a_version_for_the_platform_itself_comes_first(tmp_path):
    lib = f'name = "lib"\nversions.old.platform = "{EL8}"\nversions.new.platform = "mine"'
    assert planned(tmp_path, f'like = "{EL8}"', ["lib"], lib=lib)[0].recipe.version == "new"
    assert plan(Catalogue([str(tmp_path)]), ["lib"], EL8)[0].recipe.version == "old"
    both = plan(Catalogue([str(tmp_path)]), ["gcc-runtime@15.2.0", "lib@new"])
    assert {step.derivation.platform.name for step in both} == {"mine"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('like = "mine"', "is like itself"),
        ('like = "el7"', r"mine\.toml:1: there is no platform named el7"),
        (f'like = ["{EL8}"]', r"mine\.toml:1: like cannot be set so"),
        (f'like = "{EL8}"\nlocks-of = ["{EL8}"]', r"mine\.toml:2: locks-of"),
        (f'like = "{EL8}"\nprocessor = "arm64"', r"mine\.toml:2: .*arm64"),
    ],
)
def test_a_bad_platform_file_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        planned(tmp_path, text, ["gcc-runtime"])


@pytest.mark.parametrize(("processor", "packages"), [("x86_64", ["a"]), ("aarch64", ["a", "b"])])
def test_a_recipe_follows_the_processor(tmp_path, processor, packages):
    lib = """
        name = "lib"
        version = "1"
        bare = true
        import = { registry = "conda", packages = ["a"] }
        links."lib/{processor}/x" = "glibc-{glibc}/x"
        case = [{ when.processor = "aarch64", import.packages = ["b"] }]
    """
    lock = {"format": 2, "request": {"registry": "conda", "packages": packages}, "packages": []}
    write_files(tmp_path, {"lib-1.mine.lock": json.dumps(lock)})
    (step,) = planned(tmp_path, f'like = "{EL8}"\nprocessor = "{processor}"', ["lib"], lib=lib)
    assert list(step.recipe.imports.packages) == packages
    assert step.derivation.links == {f"lib/{processor}/x": ("glibc-2.28/x",)}


@pytest.mark.parametrize(
    ("platform", "pattern", "removed"),
    [
        (f'like = "{EL8}"', "mi*", {"a", "b"}),
        (f'like = "{EL8}"', "el8_*", {"a", "b"}),
        (f'like = "{EL8}"', EL8, {"a", "b"}),
        (f'like = "{EL8}"', "el9_*", {"a"}),
        (f'like = "{EL8}"', "el?_amd64_gcc14", {"a"}),
        ('like = "el9_amd64_gcc14"', "el8_*", {"a", "b"}),
        ('like = "deb13_aarch64_gcc14"', "deb13_*", {"a", "b"}),
        ('like = "deb13_aarch64_gcc14"', "*_amd64_*", {"a"}),
    ],
)
def test_a_platform_gets_its_own_cases_and_those_of_its_like(tmp_path, platform, pattern, removed):
    lib = f"""
        name = "lib"
        version = "1"
        seal.remove = ["a"]
        case = [{{ when.platform = "{pattern}", seal.remove = ["b"] }}]
    """
    (step,) = planned(tmp_path, platform, ["lib"], lib=lib)
    assert set(step.derivation.seal.remove) == removed


@pytest.mark.parametrize("name", ["gcc", "shell"])
def test_a_platform_like_el8_goes_without_the_locale_archive(tmp_path, name):
    (step,) = planned(tmp_path, f'like = "{EL8}"', [name])
    archive = "x86_64-conda-linux-gnu/sysroot/usr/lib64/locale/locale-archive.tmpl"
    assert any(fnmatchcase(archive, pattern) for pattern in step.derivation.seal.remove)


def test_a_platform_that_is_like_no_other_still_knows_the_registries_packages():
    own = Catalogue([str(Path(__file__).parent / "fixed")]).platform("fixed")
    assert own.imports["conda"].one_runtime and "PERL5LIB" in own.imports["debian"].variables
