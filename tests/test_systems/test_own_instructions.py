"""A package builds as it would by its own instructions, and keeps all that they install."""

import io
import shutil
import tarfile
import textwrap
import zipfile

import pytest

from tests.support.driver import output_of, write_files

EL8, DEB13 = "el8_amd64_gcc13", "deb13_amd64_gcc14"
MAIN = '#include <stdio.h>\nint main(void) { puts("hi"); }\n'


def pack(file, files):
    """Write an archive in which each of `files` is a minute newer than the one before."""
    file.parent.mkdir(exist_ok=True)
    is_zip = file.suffix == ".zip"
    with zipfile.ZipFile(file, "w") if is_zip else tarfile.open(file, "w") as archive:
        for minute, (name, text) in enumerate(files.items()):
            if is_zip:
                archive.writestr(zipfile.ZipInfo(name, (2020, 1, 1, 0, minute, 0)), text)
            else:
                member = tarfile.TarInfo(name)
                member.mtime, member.size = 1_600_000_000 + 60 * minute, len(text)
                archive.addfile(member, io.BytesIO(text.encode()))


def patched(store, name, files, edited):
    """Write an autotools recipe with a patch for each of `edited`, which adds a first line."""
    for file in edited:
        patch = f"--- a/{file}\n+++ b/{file}\n@@ -0,0 +1 @@\n+# patched\n"
        write_files(store.recipes / name, {f"{file}.patch": patch})
    toml = f"patches = {[f'{file}.patch' for file in edited]}\nbuild.system = 'autotools'"
    store.recipe(name, files=files, toml=toml)


# Stands for a release: autoreconf would replace its configure with one that installs nothing.
RELEASE = {
    "configure.ac": "AC_INIT([a], [1])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
    "configure": "cp Makefile.in Makefile; cp configure $out/configured\n",
    "Makefile.am": "# empty\n",
    "Makefile.in": "all:\ninstall:\n\tcp Makefile.in $(out)/made\n",
}


@pytest.mark.parametrize("suffix", ["tar", "zip"])
def test_a_generated_file_that_is_older_than_its_source_is_made_again(store, suffix):
    files = {"stale": "old", "stale.in": "new", "fresh.in": "new", "fresh": "shipped"}
    pack(store.recipes / f"stale-{suffix}/a.{suffix}", files | {"Makefile": "%: %.in\n\tcp $< $@"})
    source = f'source = [{{ path = "a.{suffix}" }}]'
    script = "make stale fresh; cp stale fresh $out"
    store.recipe(f"stale-{suffix}", script, toml=source, tools=["make"])
    path = store.realise(f"stale-{suffix}")
    assert [(path / name).read_text() for name in ("stale", "fresh")] == ["new", "shipped"]


def test_patches_of_generated_files_hold_or_are_an_error(store):
    patched(store, "both-hold", RELEASE, ["configure", "Makefile.am", "Makefile.in"])
    path = store.realise("both-hold")
    assert all((path / name).read_text().startswith("# patched") for name in ("configured", "made"))
    patched(store, "one-lost", RELEASE, ["configure", "Makefile.am"])
    assert "undo the change to ./configure" in store("realise", "one-lost", code=1).stderr


def test_make_does_not_call_for_the_automake_that_the_authors_had(store):
    rule = "AUTOMAKE = automake-0.1\nall: configure\n"
    rule += "configure: VERSION\n\t$(AUTOMAKE)\n"
    files = {"configure": RELEASE["configure"], "Makefile.in": RELEASE["Makefile.in"] + rule}
    pack(store.recipes / "newer-input/a.tar", files | {"VERSION": "1"})
    store.recipe("newer-input", toml='source = [{ path = "a.tar" }]\nbuild.system = "autotools"')
    assert (store.realise("newer-input") / "made").exists()


@pytest.mark.parametrize(
    ("line", "script"),
    [
        ('ac_aux_files="config.sub"', "config.sub"),
        (": error: cannot find install-sh or install.sh", "shtool"),
        ('ltmain="$ac_aux_dir/ltmain.sh"', "ltmain.sh"),
    ],
)
def test_a_configure_is_made_again_only_if_it_lacks_its_scripts(store, line, script):
    files = RELEASE | {"configure": f"{line}\n{RELEASE['configure']}"}
    toml = "build.system = 'autotools'"
    store.recipe("lacking", files=files, toml=toml)
    assert not (store.realise("lacking") / "configured").exists()
    store.recipe("complete", files=files | {f"aux/{script}": ""}, toml=toml)
    assert (store.realise("complete") / "configured").exists()


def test_a_configure_written_by_hand_is_given_only_the_options_that_it_knows(store):
    files = {
        "configure": "for o; do [[ $o == --prefix=* ]] || exit 1; done; cp Makefile.in Makefile\n",
        "Makefile.in": RELEASE["Makefile.in"],
    }
    store.recipe("choosy", files=files, toml="build.system = 'autotools'")
    assert (store.realise("choosy") / "made").exists()


@pytest.mark.large
def test_a_patched_source_of_configure_takes_effect(store):
    patched(store, "made-again", RELEASE, ["configure.ac"])
    assert not (store.realise("made-again") / "configured").exists()


@pytest.mark.large
@pytest.mark.parametrize("can_be_made", [True, False])
def test_a_stale_configure_is_made_again_if_it_can_be(store, can_be_made):
    files = {name: RELEASE[name] for name in ("configure", "configure.ac", "Makefile.am")}
    files["Makefile.in"] = RELEASE["Makefile.in"] + "$(top_srcdir)/configure: configure.ac\n"
    files["configure.ac"] += "" if can_be_made else "AC_NO_SUCH_MACRO\n"
    pack(store.recipes / "stale-configure/a.tar", files)
    toml = 'source = [{ path = "a.tar" }]\nbuild.system = "autotools"'
    store.recipe("stale-configure", toml=toml)
    assert (store.realise("stale-configure") / "configured").exists() != can_be_made


@pytest.mark.large
def test_a_plugin_keeps_the_file_by_which_libltdl_loads_it(store):
    files = {
        # automake warns of this use of AC_OUTPUT, and of the missing AM_PROG_AR.
        "configure.ac": "AC_INIT([a], [1])\nAM_INIT_AUTOMAKE([-Wall -Werror])\n"
        "LT_INIT\nAC_OUTPUT([Makefile])",
        "Makefile.am": "pkglib_LTLIBRARIES = plug.la\nplug_la_LDFLAGS = -module\n",
        "plug.c": "int plug;",
    }
    store.recipe("plugin", files=files, toml="build.system = 'autotools'")
    assert (store.realise("plugin") / "lib/a/plug.la").exists()


def test_what_a_package_installs_outside_its_prefix_is_kept(store):
    places = {"own": "share", "system": "/usr/share/metainfo", "settings": "/etc/a"}
    lines = [f"install(FILES {name} DESTINATION {place})" for name, place in places.items()]
    text = "\n".join(["cmake_minimum_required(VERSION 3.20)", "project(a NONE)", *lines])
    files = dict.fromkeys(places, "x") | {"CMakeLists.txt": text}
    store.recipe("outside", files=files, toml="build.system = 'cmake'")
    path = store.realise("outside")
    for name in ("share/own", "share/metainfo/system", "etc/a/settings"):
        assert (path / name).exists()
    assert not (path / "store").exists() and not (path / "usr").exists()


@pytest.mark.parametrize(
    "install", ["", "install:\n\tcp hi $(PREFIX)/bin/\n\tldconfig\n"], ids=["copied", "installed"]
)
def test_a_plain_makefile_builds_with_or_without_an_install_target(store, install):
    files = {"Makefile": f"hi: hi.c\ntest:\n\t./hi >$(PREFIX)/tested\n{install}", "hi.c": MAIN}
    store.recipe("plain", files=files, toml="build = { system = 'make', test = true }")
    path = store.realise("plain")
    assert output_of(path / "bin/hi") == "hi" and (path / "tested").exists()
    assert not (path / "sbin").exists()


@pytest.mark.parametrize("install", ["", "install:\n\tcp hi $(PREFIX)/bin/\n"])
def test_make_does_not_keep_what_a_build_by_hand_has_left(store, tmp_path, install):
    top = write_files(tmp_path / "own", {"Makefile": f"hi: hi.o\n{install}", "hi.c": MAIN})
    for name in ("hi", "hi.o"):
        shutil.copy("/bin/true", top / name)
    recipe = f"name = 'own'\nversion = '1'\nsource = [{{ path = '{top}' }}]\nbuild.system = 'make'"
    (store.recipes / "own.toml").write_text(recipe)
    assert output_of(store.realise("own") / "bin/hi") == "hi"


def test_a_makefile_that_installs_nothing_fails(store):
    store.recipe("idle", files={"Makefile": b"all:\ninstall:\n"}, toml="build.system = 'make'")
    assert "the makefile installed no file" in store("realise", "idle", code=1).stderr


@pytest.mark.parametrize("system", ["autotools", "make"])
def test_the_second_run_of_make_does_not_trust_what_a_failed_rule_left(store, system):
    def recipe(name, rules):
        top = "all:\n\t$(MAKE) -C below\ninstall:\n\tcp below/two $(out)\n"
        files = RELEASE | {"Makefile.in": top, "Makefile": top, "below/Makefile": rules}
        store.recipe(name, files=files, toml=f"build.system = '{system}'")

    recipe("racy", "all: one two\none:\n\tsleep 0.5; echo 1 >one\ntwo:\n\tcat one >two\n")
    assert (store.realise("racy", "--jobs", "2") / "two").read_text() == "1\n"
    recipe("broken", "two:\n\t{ echo 1; absent-generator; } >two\n")
    assert "absent-generator" in store("realise", "broken", code=1).stderr


def test_a_build_system_that_installs_nothing_fails(store):
    text = "cmake_minimum_required(VERSION 3.20)\nproject(a NONE)"
    store.recipe("hollow", files={"CMakeLists.txt": text}, toml="build.system = 'cmake'")
    assert "installed no file into $out" in store("realise", "hollow", code=1).stderr


def test_a_recipe_may_install_what_its_makefile_does_not(store):
    build = "build = { system = 'make', after = 'cp Makefile $out' }"
    store.recipe("copied", files={"Makefile": b"all:\ninstall:\n"}, toml=build)
    assert (store.realise("copied") / "Makefile").is_file()


@pytest.mark.parametrize(
    ("tool", "platform"),
    [
        ("Makefile", EL8),
        *(
            pytest.param(*case, marks=pytest.mark.large)
            for case in [("Build", EL8), ("Makefile", DEB13), ("Build", DEB13)]
        ),
    ],
)
def test_a_perl_module_with_c_code_builds_and_is_found(store, tool, platform):
    place = "lib/" if tool == "Build" else ""
    scripts = {
        "Makefile": "use ExtUtils::MakeMaker; WriteMakefile(NAME => 'Answer', VERSION => '1');",
        "Build": "use Module::Build; Module::Build->new(module_name => 'Answer', "
        "dist_version => '1', dist_abstract => 'a')->create_build_script;",
    }
    files = {
        f"{tool}.PL": scripts[tool],
        "lib/Answer.pm": "package Answer; require XSLoader; XSLoader::load(); 1;",
        f"{place}Answer.xs": textwrap.dedent("""\
            #include "EXTERN.h"
            #include "perl.h"
            #include "XSUB.h"
            static int answer(void) { return 42; }

            MODULE = Answer PACKAGE = Answer

            int
            answer()
            """),
    }
    top = write_files(store.recipes.parent / f"Answer{tool}-1.0", files)
    store("new", top, "--platform", platform)
    words = ["--platform", platform, "--", "perl", "-MAnswer", "-e", "print Answer::answer()"]
    assert store("run", f"perl-answer{tool.lower()}", *words).stdout == "42"


def test_a_compiler_is_not_given_an_option_that_it_refuses(store):
    compiler = """\
        #!/bin/bash
        [[ $* != *-rpath-link* ]] || { echo "unsupported linker option '-rpath-link'"; exit 1; }
        exec /usr/bin/gcc "$@"
        """
    toml = 'toolchain.compilers = ["bin/tiny"]'
    script = "install -D tiny $out/bin/tiny"
    store.recipe("tiny-compiler", script, files={"tiny": compiler}, toml=toml)
    script = "mkdir $out/bin; tiny hi.c -o $out/bin/hi"
    store.recipe("by-tiny", script, files={"hi.c": MAIN}, tools=["gcc", "tiny-compiler"])
    assert output_of(store.realise("by-tiny") / "bin/hi") == "hi"


def test_a_collision_stops_the_command_as_soon_as_both_packages_exist(store):
    for name in ("early-a", "early-b"):
        store.recipe(name, f"mkdir $out/lib; echo {name} >$out/lib/same")
    store.recipe("early-slow", "touch $out/slow", requires=["early-a"], tools=["early-b"])
    store.recipe("early-top", requires=["early-slow", "early-b"])
    for _ in range(2):
        said = store("realise", "early-top", code=1).stderr
        assert "both hold lib/same" in said and "early-slow: buil" not in said


@pytest.mark.large
def test_a_conda_import_that_does_not_require_the_runtime_can_be_built_on(store):
    store.recipe("own-yaml", toml='import = { registry = "conda", packages = ["yaml"] }')
    script = "mkdir $out/bin; gcc hi.c -lyaml -o $out/bin/hi"
    store.recipe("on-yaml", script, files={"hi.c": MAIN}, requires=["own-yaml"], tools=["gcc"])
    store("lock", "own-yaml")
    assert output_of(store.realise("on-yaml") / "bin/hi") == "hi"


def test_the_compiler_shows_its_link_command_as_old_libtool_reads_it(store):
    """libtool 2.4.6 keeps a lone -L, which then swallows the object that ends a C++ library."""
    script = "echo 'int a;' >a.cpp; g++ -c a.cpp; g++ -shared -v a.o 2>$out/said"
    store.recipe("shown-link", f"{script}; sed -i 's,/store/,,g' $out/said", tools=["gcc"])
    words = (store.realise("shown-link") / "said").read_text().split()
    assert "-lstdc++" in words and "-L" not in words
