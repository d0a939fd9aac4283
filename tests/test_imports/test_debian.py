"""A Debian import behaves as after dpkg. The packages are stand-ins in the real format."""

import hashlib
import os
from pathlib import Path

import certifi
import pytest

from derivations.recipes.lockfile import Pin, render_lock
from derivations.recipes.recipe import Import
from store.settings import load_settings
from tests.support.archives import Link, tar_of
from tests.support.driver import Driver, output_of
from tests.test_imports.registries import importing

PLAIN = """
if [ "$1" = configure ]; then
    update-alternatives --quiet --install /usr/bin/edit edit /usr/bin/{0} {1} \\
        --slave /usr/share/edit.txt edit.txt /usr/share/{0}.txt
fi
"""
DEB13 = "deb13_amd64_gcc14"
KIT_PC = "prefix=/usr\nName: kit\nDescription: kit\nVersion: 1\nCflags: -I${prefix}/include/kit\n"
COMPUTED = """#!/bin/sh
set -e
. /usr/share/debconf/confmodule
adduser --system daemon
mkdir /usr/share/made
offer() { update-alternatives --install /usr/bin/$1 $1 /usr/lib/kit/$1 $(cat /usr/lib/kit/rank); }
for tool in one two absent; do [ ! -e /usr/lib/kit/$tool ] || offer $tool; done
[ -z "$2" ] || update-alternatives --install /usr/bin/upgrade upgrade /usr/lib/kit/one 1
"""


@pytest.fixture
def debs(mirrored, web):
    """Writes a locked import. On el8, as the gate does not rest on Debian's own shell."""

    def write(name, packages, requires=(), more="", platform="el8_amd64_gcc13"):
        pins = []
        for package, (files, postinst) in packages.items():
            members = {"control.tar.gz": tar_of({"./postinst": postinst}, "gz")}
            data = b"!<arch>\n"
            for member, body in (members | {"data.tar.xz": tar_of(files, "xz")}).items():
                data += f"{member:48}{len(body):<10}`\n".encode() + body + b"\n" * (len(body) % 2)
            web.files[f"/{package}.deb"] = data
            pins.append(Pin(package, "1", f"{package}.deb", hashlib.sha256(data).hexdigest()))
        importing(mirrored, name, "debian", list(packages), requires, more)
        lock = mirrored.recipes / name / f"{name}-1.0.{platform}.lock"
        lock.write_bytes(render_lock(Import("debian", tuple(packages)), pins))

    return write


def editor(name, priority):
    files = {f"usr/bin/{name}": f"#!/bin/sh\necho {name}", f"usr/share/{name}.txt": name}
    return {name: (files, PLAIN.format(name, priority))}


@pytest.mark.parametrize("bare", ["true", "false"])
def test_the_best_alternative_is_linked(mirrored, debs, bare):
    debs("editors", editor("a", 5) | editor("b", 70) | editor("c", 9), more=f"bare = {bare}")
    path = mirrored.realise("editors")
    assert (output_of(path / "bin/edit"), (path / "share/edit.txt").read_text()) == ("b", "b")


def test_an_alternative_gives_way_to_requires_and_to_links(mirrored, debs):
    debs("first", editor("a", 5) | editor("b", 70), more='links."bin/edit" = "bin/a"')
    debs("second", editor("c", 90), ["first"])
    assert "as its requires have them: bin/edit" in mirrored("realise", "second").stderr
    assert mirrored("run", "second", "--", "edit").stdout == "a\n"


def test_computed_alternatives_are_made_and_the_rest_is_named(mirrored, debs):
    files = {"usr/lib/kit/one": "1", "usr/lib/kit/two": "2", "usr/lib/kit/rank": "10"}
    files |= {"var/lib/kit/state": "", "usr/lib/kit/log": Link("/var/log/kit"), "opt/kit": "kept"}
    debs("kit", {"kit": (files, COMPUTED), "quiet": ({}, "#!/bin/sh\nset -e\n")})
    said, path = mirrored("realise", "kit").stderr, mirrored.path("kit")
    assert sorted(os.listdir(path)) == [".store", "bin", "lib", "opt"]
    assert {file.name: file.read_text() for file in path.glob("bin/*")} == {"one": "1", "two": "2"}
    assert "but for their alternatives: kit\n" in said
    assert "/usr/lib/kit/log -> /var/log/kit, /var/lib/kit/state" in said
    debs("kit", {"kit": (files, COMPUTED)}, more="bare = true")
    assert "alternatives of kit" in mirrored("realise", "kit", code=1).stderr


def test_a_script_reads_the_closures_files_and_not_the_hosts(mirrored, debs, tmp_path):
    debs("words", {"words": ({"usr/share/words/list": "below "}, "")})
    script = "#!/bin/sh\ncat /usr/share/words/list /usr/share/say/own"
    debs("say", {"say": ({"usr/bin/say": script, "usr/share/say/own": "own"}, "")}, ["words"])
    assert output_of(mirrored.realise("say") / "bin/say") == "below own"
    mirrored("export", "say", "--to", tmp_path / "first")
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    said = output_of(
        "bash", "-c", f". {moved}/init.sh; store-relocate >&2; say", env={"PATH": os.defpath}
    )
    assert said == "below own"


def test_a_binary_file_that_names_the_hosts_usr_is_led_refused_or_named(mirrored, debs):
    files = {"usr/bin/draw": "\0/usr/share/draw/%s.font\0", "usr/share/draw/a.font": ""}
    files |= {"usr/bin/bison": "\0/usr/share/bison\0", "usr/share/bison/skeleton": "ours"}
    files |= {"usr/lib/libx.so.1": "\0/usr/lib/x/plugins\0", "usr/lib/x/plugins/a": ""}
    debs("draw", {"draw": (files, "")}, more="bare = true")
    said = mirrored("realise", "draw", code=1).stderr
    assert "bin/draw reads /usr/share/draw\n" in said and "bison" not in said
    for cure in ('seal.host-paths = ["share/draw"]', 'run.environment.D = "$prefix/share/draw"'):
        debs("draw", {"draw": (files, "")}, more=f"bare = true\n{cure}")
        assert "has its own: /usr/lib/x/plugins\n" in mirrored("realise", "draw").stderr
    job = "cat $BISON_PKGDATADIR/skeleton"
    assert mirrored("run", "draw", "--", "sh", "-c", job).stdout == "ours"


@pytest.fixture
def on_deb13(mirrored, debs, tmp_path):
    """Returns what a job prints under `store run`, which must be the same in a moved export."""
    files = {"usr/share/proj/a": "", "usr/share/perl5/A.pm": "", "usr/include/kit/kit.h": ""}
    files |= {"usr/lib/x86_64-linux-gnu/pkgconfig/kit.pc": KIT_PC, "usr/bin/perl5.2.1": ""}
    for name, source in (("show", "printenv"), ("pkg-config", "pkg-config")):
        files[f"usr/bin/{name}"] = Path("/usr/bin", source).read_bytes()
    more = 'bare = true\nseal.host-libraries = ["*"]'
    debs("kit13", {"kit": (files, "")}, more=more, platform=DEB13)
    mirrored("export", "kit13", "--platform", DEB13, "--link", "--to", tmp_path / "first")
    moved = (tmp_path / "first").rename(tmp_path / "moved")

    def said(job):
        found = mirrored("run", "kit13", "--platform", DEB13, "--", "sh", "-c", job).stdout.strip()
        script = f". {moved}/init.sh; {job}"
        assert output_of("bash", "-c", script, env={"PATH": os.defpath}) == found
        return found

    return said


def test_only_the_stacks_programs_are_told_where_debians_data_lies(on_deb13):
    assert on_deb13('echo ${PROJ_DATA-unset} $(basename "$(show PROJ_DATA)")') == "unset proj"


def test_a_perl_of_another_version_does_not_find_debians_modules(on_deb13):
    host = "PERL5LIB=$(show PERL5LIB) /usr/bin/perl -MA -e1 2>&1 | grep -o 'locate A.pm'"
    said = on_deb13(f'ls "$(show PERL5LIB)/5.2.1"; {host}')
    assert said.splitlines() == ["A.pm", "locate A.pm"]


def test_the_users_directories_come_before_those_that_were_compiled_in(on_deb13):
    job = "export PERL5LIB=/own; show PERL5LIB | tr : '\\n' | sed 's,.*/,,'"
    assert on_deb13(job).split() == ["own", "perl5"]
    other_stack = "export PERL5LIB=/own:/other STORE_DEFAULT_PERL5LIB=/other"
    assert on_deb13(job.replace("export PERL5LIB=/own", other_stack)).split() == ["own", "perl5"]


def test_a_pc_file_names_the_stack_whose_own_pkg_config_finds_it(on_deb13):
    assert on_deb13("ls $(pkg-config --cflags kit | sed s/^-I//)") == "kit.h"


@pytest.mark.large
def test_python_trusts_the_authorities_of_a_host_that_keeps_them_as_red_hat_does(tmp_path):
    settings = load_settings()
    store = Driver(settings.root, settings.cache, tmp_path)
    store("export", "python3", "--platform", "deb13_amd64_gcc14", "--link", "--to", tmp_path / "e")
    host = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/etc", "--tmpfs", "/usr/lib/ssl"]
    code = "import ssl; print(len(ssl.create_default_context().get_ca_certs()))"
    python = [tmp_path / "e/bin/python3", "-c", code]
    bundle = ["--ro-bind", certifi.where(), "/etc/pki/tls/certs/ca-bundle.crt"]
    env = {"PATH": os.defpath}
    assert output_of(*host, *python, env=env) == "0"
    assert int(output_of(*host, *bundle, *python, env=env)) > 50
