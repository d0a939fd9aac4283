"""What a recipe, a platform or a setting says is honoured or refused."""

import os
from pathlib import Path

import pytest

from derivations.catalogue import BUILT_IN, Catalogue
from derivations.errors import InputError
from derivations.plan.plan_builds import plan
from derivations.recipes.platforms import DEFAULT_PLATFORM
from store.settings import load_settings
from store.stage.build_log import failure
from tests.support.driver import write_files

SCRIPT = 'build.script = "true"\n'


def step(folder, text, *overrides, name="app"):
    write_files(folder, {"app.toml": f'name = "app"\nversion = "1"\n{text}'.encode(), "a": ""})
    return plan(Catalogue([str(folder)]), [name], "", overrides)[0]


def refusal(call, *arguments, **options):
    with pytest.raises(InputError) as caught:
        call(*arguments, **options)
    assert caught.value.hint
    return f"{caught.value.message}\n{caught.value.hint}"


def conditional(default, wanted):
    return f'{SCRIPT}options.x = {default}\nsource = [{{ path = "a", when.x = {wanted} }}]'


@pytest.mark.parametrize(
    ("default", "wanted", "other"),
    [
        ("true", '"true"', "false"),
        ("false", '"OFF"', "true"),
        ("true", "1", "0"),
        ('"17"', "17", "20"),
        ("17", '"17"', "20"),
        ('["90", "80"]', "90", "80"),
    ],
)
def test_a_condition_is_read_as_its_options_type(tmp_path, default, wanted, other):
    assert step(tmp_path, conditional(default, wanted)).sources
    assert not step(tmp_path, conditional(default, wanted), f"app.x={other}").sources


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (conditional("true", '"fast"'), "app.toml:5: x cannot be 'fast'"),
        (conditional("1", "true"), "a whole number"),
        (conditional('"on"', "true"), "holds text"),
        (conditional('["a", "b"]', '"a,b"'), "not one item"),
        ("[options]\nuse-gpu = true\nuse_gpu = false", "both $OPTION_USE_GPU"),
        ("[options]\nfast = true\nFAST = false", "both $OPTION_FAST"),
        ('options.version = "2"', "no option can be named version"),
        (f'{SCRIPT}options.a = 1\nbuild.environment.OPTION_A = "2"', "would hide the option a"),
        ('backend.name = "rocm"\noptions.targets = "gfx942"', 'targets = ["gfx942"]'),
        ('build.time-limit = "0s"', "time-limit cannot be zero"),
        ('build.memory-per-job = "0.0G"', "memory-per-job cannot be zero"),
        ('backend = { name = "rocm", driver = 580 }', "no effect on a rocm variant"),
        ("gpu.driver = -1", "cannot be below zero"),
        ('backend.name = "ROCm"', "write one of cpu, cuda, rocm"),
        ('import = { registry = "pip", packages = ["a"] }', "write one of conda, debian, pypi"),
        ('check.files = ["a"]', "has files but no script"),
        ('check.requires = ["make"]', "has requires but no script"),
        ('check = { script = "true", files = ["a", "b/a"] }', "two of the check's files"),
        ('build.environment.A = "1"', "go under [environment]"),
        ('build.script = "#!/usr/bin/env python3\\nprint(1)"', "bash always runs it"),
        ('seal.remove = ["$out/share"]', "$out is not expanded in remove"),
        ('check.outputs = ["$site_packages/a"]', "$site_packages is not expanded"),
        ('seal.host-libraries = ["-lX11"]', "libX11.so.*"),
        ('links."bin/a" = ["bin/b", "bin/c"]', "only one target"),
        ('links.lib = "opt/*.so"', '"lib/"'),
        ('import = { registry = "pypi", packages = [] }', "names no package"),
        ('environment.A = "$out/share"', "only $prefix is"),
        ('run.environment.A = ["${ZLIB_ROOT}/lib"]', "$ZLIB_ROOT is not expanded"),
        ('environment.A = "$prefix/a:$A"', "a list goes in front"),
        ('environment.PATH = "$prefix/sbin"', 'PATH = ["$prefix/sbin"]'),
        (f'{SCRIPT}build.environment.MAX_JOBS = "$JOBS"', "export it in the script"),
        (f'{SCRIPT}build.environment.out = "/opt"', "$out cannot be changed"),
        (f'{SCRIPT}build.environment.CCACHE_MAXSIZE = "1G"', "compile-cache-size"),
    ],
)
def test_a_recipe_value_with_no_effect_is_refused(tmp_path, text, words):
    said = refusal(step, tmp_path, text)
    assert words in said and "app.toml:" in said


def test_a_dollar_that_is_meant_for_another_program_stays(tmp_path):
    text = f'{SCRIPT}build.environment.LDFLAGS = "-Wl,-rpath,$ORIGIN"'
    assert step(tmp_path, text).derivation.build_environment == {"LDFLAGS": "-Wl,-rpath,$ORIGIN"}


def test_a_version_that_is_set_but_not_used_is_refused(tmp_path):
    text = '[versions."2"]'
    assert step(tmp_path, text, "app.version=2").derivation.version == "2"
    assert "has no effect" in refusal(step, tmp_path, text, "app.version=2", name="app@1")
    assert "cannot read" in refusal(step, tmp_path, text, "app.version=")


@pytest.mark.parametrize(("end", "last"), [("\r", "\r"), ("\r\n", "\r\n"), ("\r\n", "\n")])
def test_a_script_has_the_same_id_with_any_line_ends(tmp_path, end, last):
    lines = ["#!/bin/bash", "# It's short.", "mkdir $out/bin"]
    ids = set()
    for script in ("\n".join(lines) + "\n", end.join(lines) + last):
        write_files(tmp_path, {"build.sh": script.encode()})
        escaped = script.encode("unicode_escape").decode()
        ids |= {step(tmp_path, f"build.{k}").id for k in ('file="build.sh"', f'script="{escaped}"')}
    assert len(ids) == 1


@pytest.mark.parametrize("script", [b"true\ntr -d '\r' <a\n", b"true\r\nmake\rmake install\r"])
def test_a_carriage_return_that_may_be_data_or_a_line_end_is_refused(tmp_path, script):
    (tmp_path / "build.sh").write_bytes(script)
    assert "build.sh:2: a lone CR" in refusal(step, tmp_path, 'build.file = "build.sh"')


def test_a_carriage_return_in_quotes_is_data(tmp_path):
    made = step(tmp_path, "build.script = \"tr -d '\\r' <a\\nprintf 'b\\r\\n'\"")
    assert made.derivation.script == "tr -d '\r' <a\nprintf 'b\r\n'"


@pytest.mark.parametrize("quote", ['"', "'", '"""', "'''"])
def test_dots_in_text_are_no_nesting(tmp_path, quote):
    dots = ".".join("a" * 120)
    text = f"# it's {dots}\nbuild.script = {quote}{dots}{quote}\n"
    assert step(tmp_path, text).derivation.script == dots
    key = ".".join([f"{quote[0]}a{quote[0]}"] * 5000)
    assert "over 100 deep" in refusal(step, tmp_path, f"{text}{key} = 1")


@pytest.mark.parametrize(
    "file",
    [
        *("Make.toml", "make.toml.txt", "make.TOML", "make.toml.toml", "make/make.toml"),
        *("Make/recipe.toml", "make/Recipe.toml", "make/recipe.toml.txt"),
        *("templates/Conda.toml", "template/conda.toml", f"platform/{DEFAULT_PLATFORM}.toml"),
    ],
)
def test_an_override_under_a_near_name_is_named(tmp_path, file):
    write_files(tmp_path, {file: 'name = "make"\nversion = "9"'})
    assert f"{tmp_path}/{file} would be ignored" in refusal(step, tmp_path, "", name="make")


def test_other_files_are_no_near_misses(tmp_path):
    files = {"make.toml.bak": 'name = "make"', "make/make.toml": "[tool]", "make.txt": ""}
    write_files(tmp_path, files | {"MAKE.toml": 'name = "MAKE"\nversion = "1"'})
    assert step(tmp_path, "", name="make").recipe_path.startswith(BUILT_IN)


def test_a_recipe_that_would_be_passed_over_is_named(tmp_path):
    write_files(tmp_path, {"make/recipe.toml": 'name = "make"\nversion = "9"'})
    assert f"give {tmp_path} instead" in refusal(Catalogue([f"{tmp_path}/make"]).recipe, "make")
    write_files(tmp_path, {"make.toml": 'name = "make"\nversion = "8"'})
    assert "would hide" in refusal(Catalogue([str(tmp_path)]).recipe, "make")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('glibc = "2.28"', 'glibc = "2"', "two numbers"),
        ('python = "3.12"', 'python = "3.12.1"', "two numbers"),
        ('python = "3.12"', 'python = "3.13"', "is not for Python 3.13"),
        ('["lib/python3.12/site-packages"]', "[]", "python-dirs is empty"),
        ("glibc =", 'name = "other"\nglibc =', "is named other"),
    ],
)
def test_a_platform_value_with_no_effect_is_refused(tmp_path, old, new, words):
    text = Path(BUILT_IN, "platforms", f"{DEFAULT_PLATFORM}.toml").read_text()
    write_files(tmp_path, {"platforms/mine.toml": text.replace(old, new)})
    said = refusal(Catalogue([str(tmp_path)]).platform, "mine")
    assert words in said and "mine.toml:" in said


@pytest.fixture
def settings(tmp_path, monkeypatch):
    """Loads the default settings file, of a user whose home is `tmp_path`."""
    for name in [name for name in os.environ if name.startswith(("STORE_", "XDG_"))]:
        monkeypatch.delenv(name)

    def load(text="", file="settings.toml", **variables):
        write_files(tmp_path, {f".config/store/{file}": text})
        for name, value in {"HOME": str(tmp_path), "USER": "me", **variables}.items():
            monkeypatch.setenv(name, value)
        return load_settings()

    return load


def test_variables_in_paths_are_expanded(settings, tmp_path):
    found = settings('root = "$HOME/store"\npush-to = "/srv/${USER}-cache"')
    assert (found.root, found.push_to) == (f"{tmp_path}/store", "/srv/me-cache")
    found = settings(STORE_ROOT="/scratch/$USER/a$b", STORE_RECIPES="$HOME/a:~/b")
    assert (found.root, found.recipes) == ("/scratch/me/a$b", (f"{tmp_path}/a", f"{tmp_path}/b"))


@pytest.mark.parametrize(
    ("text", "variables", "words"),
    [
        ('\nroot = "$UNSET/store"', {}, "settings.toml:2: root holds $UNSET, which is not set"),
        ('cache = "s3://builds/cache"', {}, "cache looks like HOST:PATH or a URL"),
        ('cache = "~cache"', {}, "no user's home"),
        ('root = "/a:b"', {}, "holds a colon"),
        ('references = ["/a:/b"]', {}, "holds a colon"),
        ('recipes = [""]', {}, "recipes has an empty item"),
        ('memory = "0G"', {}, "memory cannot be zero"),
        ('compile-cache-size = "0G"', {}, "compile-cache-size cannot be zero"),
        ('mirrors."example.org/" = ["https://a.example/"]', {}, "starts no address"),
        ('registries.pip = ["https://a.example/"]', {}, "one of conda, crates, debian, pypi"),
        ("registries.pypi = []", {}, "no address"),
        ("", {"file": "settings.toml.txt"}, "settings.toml.txt would be ignored"),
        ("", {"STORE_ROOT": "/a:b"}, "choose another STORE_ROOT"),
        ("", {"STORE_CACHE": "$UNSET/cache"}, "STORE_CACHE holds $UNSET"),
        ("", {"STORE_REFERENCE": "/area"}, "use STORE_REFERENCES"),
        ("", {"STORE_PLATFORM": "deb13_amd64_gcc14"}, "use --platform"),
    ],
)
def test_a_setting_with_no_effect_is_refused(settings, text, variables, words):
    assert words in refusal(settings, text, **variables)


def test_seal_patterns_name_directories_and_an_idle_one_is_named(store):
    script = """
        mkdir -p $out/share/{doc,man,links}
        touch $out/share/{doc/a,man/b,kept}
        ln -s /nowhere $out/share/links/c
    """
    toml = """
        seal.remove = ["share/doc/", "./share/man", "share/dcos"]
        seal.keep-links = ["share/links/"]
    """
    store.recipe("trimmed", script, toml=toml)
    done = store("realise", "trimmed")
    assert sorted(os.listdir(f"{done.stdout.strip()}/share")) == ["kept", "links"]
    assert "share/dcos matches nothing" in done.stderr
    assert done.stderr.count("matches nothing") == 1


def test_a_compiler_that_the_package_lacks_is_named(store):
    toml = 'toolchain.compilers = ["bin/my-cc", "bin/my-cxx"]'
    store.recipe("half-a-compiler", "mkdir $out/bin; touch $out/bin/my-cc", toml=toml)
    assert "lists the compiler bin/my-cxx" in store("realise", "half-a-compiler", code=1).stderr


def test_a_script_that_only_speaks_of_memory_fails_once_with_its_cause(store):
    store.recipe("talker", 'echo "test: out of memory path ... ok"; cat absent')
    said = store("realise", "talker", "-j8", code=1).stderr
    assert "failed with status 1" in said and "absent: No such file" in said
    assert "trying again" not in said


@pytest.mark.parametrize(
    ("log", "is_memory"),
    [
        ("test: out of memory path ... ok\n", False),
        ("alloc: out of memory\nok\n1 test failed\n", False),
        ("MemoryError handling ... ok\n", False),
        ("run.sh: line 3: 17 Killed server\n1 test failed\n", False),
        ("Traceback (most recent call last):\nMemoryError\n", True),
        ("gen: out of memory\nmake[1]: *** [a] Error 1\nother job\n", True),
        ("cc1plus: out of memory allocating 65536 bytes after a total of 1 bytes\na\nb\nc\n", True),
        ("g++: fatal error: Killed signal terminated program cc1plus\na\nb\nc\n", True),
    ],
)
def test_a_failure_is_blamed_on_memory_only_if_that_stopped_it(tmp_path, log, is_memory):
    (tmp_path / "log").write_text(log)
    error = failure(step(tmp_path, ""), "build", 1, str(tmp_path / "log"))
    assert (error.reason == "out-of-memory") == is_memory
