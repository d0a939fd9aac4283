"""A program finds the files that the C library expects: in the sandbox, on a host, in an image."""

import os
import subprocess
from pathlib import Path

import pytest

from store import api
from store.base.disk import remove_tree
from tests.support.driver import Driver, output_of, write_files
from tests.support.exports import export_to
from tests.support.images import unpack_image

DEBIAN = "deb13_amd64_gcc14"
FOUND = "hour=9 https=443 udp=17 rpc=1 localhost=1 root=1 tmp=1 locale=1 EUC-JP=c6fc"
COUNT = "grep -hc 'BEGIN CERTIFICATE' /etc/ssl/cert.pem /etc/ssl/certs/ca-certificates.crt"
SCRIPT = f"""
    mkdir $out/bin $out/share
    gcc probe.c -ldl -o $out/bin/probe
    $out/bin/probe >$out/share/found
    {COUNT} >$out/share/authorities
"""
# Like the real one, it exits with 12 if it cannot load its library.
NVIDIA_SMI = """\
    #!/bin/sh
    /opt/store-export/.store/cpu/bin/probe libnvidia-ml.so.1 || exit 12
    echo 580.65.06, 9.0, GPU-abc
"""


@pytest.fixture(scope="module")
def store(shared_root, shared_cache, tmp_path_factory):
    store = Driver(shared_root, shared_cache, tmp_path_factory.mktemp("system"))
    files = {"probe.c": Path(__file__).with_name("probe.c").read_bytes()}
    store.recipe("probe", SCRIPT, files=files, tools=["gcc"])
    for name, backend in (
        ("probe-part", '"cpu"'),
        ("probe-part-cuda", '"cuda", targets = ["sm_90"]'),
    ):
        toml = f"backend = {{ name = {backend} }}"
        store.recipe(name, f"mkdir $out/share; echo {name} >$out/share/part", toml=toml)
    return store


@pytest.fixture(
    scope="module", params=["el8_amd64_gcc13", pytest.param(DEBIAN, marks=pytest.mark.large)]
)
def platform(request):
    return request.param


@pytest.fixture(scope="module")
def image(store, platform, tmp_path_factory):
    """The root of an unpacked image, and a function that runs a shell command in it."""
    directory = tmp_path_factory.mktemp("image")
    archive, root = directory / "probe.oci.tar", directory / "root"
    with store.context() as context:
        names = ("probe", "probe-part", "probe-part-cuda")
        api.export(context, api.Request(names, platform=platform), str(archive))
    command = ["bwrap", "--bind", root, "/", "--dev", "/dev", "--proc", "/proc", "--clearenv"]
    for pair in unpack_image(archive, root).items():
        command += ["--setenv", *pair]
    yield root, lambda text: output_of(*command, "sh", "-c", text, env=None)
    remove_tree(str(directory))


def has_authorities(counts):
    return [int(count) > 100 for count in counts.split()] == [True, True]


def test_the_sandbox_has_what_libc_expects(store, platform):
    path = store.realise("probe", "--platform", platform)
    assert (path / "share/found").read_text().split() == FOUND.split()
    assert has_authorities((path / "share/authorities").read_text())


def test_an_image_has_what_libc_expects(image):
    _, run = image
    assert run("probe").split() == FOUND.split()
    assert run("TZ=Asia/Tokyo date -d @0 +%H%Z") == "09JST"
    assert has_authorities(run(COUNT))


def test_an_image_gets_the_driver_from_nvidias_toolkit_and_chooses_cuda(image, platform):
    root, run = image
    assert run("store-backend --name") == "cpu"
    # The toolkit mounts the driver where the host has it, which the image's loader may not search.
    directory = "/usr/lib64" if platform == DEBIAN else "/usr/lib/x86_64-linux-gnu"
    write_files(root, {"usr/bin/nvidia-smi": NVIDIA_SMI})
    os.makedirs(f"{root}{directory}", exist_ok=True)
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        options = ["-shared", "-nostdlib", f"-Wl,-soname,{name}", "-xc", "/dev/null"]
        output_of("gcc", *options, "-o", f"{root}{directory}/{name}", env=None)
    # These are the steps of its hook update-ldcache, in release 1.17.
    words = ["-C", "/etc/ld.so.cache"] if (root / "etc/ld.so.cache").exists() else ["-N"]
    if (root / "etc/ld.so.conf.d").exists():
        write_files(root, {"etc/ld.so.conf.d/00-nvcr-1.conf": f"{directory}\n"})
    else:
        words.append(directory)
    output_of("/sbin/ldconfig", "-r", root, *words, "-f", "/etc/ld.so.conf")
    assert run("store-backend --name") == "cuda"
    assert run("probe libcuda.so.1 && probe").split() == FOUND.split()
    # Triton and ctypes find the driver in this way.
    assert f"{directory}/libcuda.so.1" in run("/sbin/ldconfig -p")


@pytest.mark.large
def test_iconv_takes_the_closures_modules_and_the_hosts_programs_do_not(store, host, tmp_path):
    tree = export_to(store, tmp_path / "first", "probe", "shell", platform=DEBIAN, link=True)
    tree = tree.rename(tmp_path / "moved")
    theirs = "echo a | LD_DEBUG=files /usr/bin/iconv -t EUC-JP 2>&1 | /bin/grep 'init: .*EUC-JP'"
    for start in ([tree / "bin/bash", "-c"], ["sh", "-c", '. "$0"; eval "$1"', tree / "init.sh"]):
        assert host(*start, theirs).split()[-1] == host("sh", "-c", theirs).split()[-1]
    hidden = ["--tmpfs", "/usr/lib/x86_64-linux-gnu/gconv"]
    host.mounts += [*hidden, "--bind", tmp_path, "/tmp", "--ro-bind", tree, tree]
    assert host(tree / "bin/probe").split() == FOUND.split()
    assert host(*tree.glob("deb13*/*/probe/*/bin/probe")).split() == FOUND.split()
    under_run = ["--", "bwrap", "--dev-bind", "/", "/", *hidden, "probe"]
    assert store("run", "probe", "--platform", DEBIAN, *under_run).stdout.split() == FOUND.split()


@pytest.mark.large
def test_the_closures_libc_uses_the_hosts_locales_and_name_services(store, host, tmp_path):
    tree = export_to(store, tmp_path / "tree", "shell", platform=DEBIAN, link=True)
    module = """
        #include <nss.h>
        #include <pwd.h>
        int _nss_site_getpwnam_r(const char *name, struct passwd *user) {
            *user = (struct passwd){"remote", "x", 4711, 4711, "", "/", "/bin/sh"};
            return NSS_STATUS_SUCCESS;
        }
    """
    etc = write_files(tmp_path / "etc", {"nsswitch.conf": "passwd: files site\n"})
    library = ["-o", etc / "libnss_site.so.2", "-Wl,-soname,libnss_site.so.2"]
    subprocess.run(["gcc", "-shared", "-fPIC", "-xc", "-", *library], input=module.encode())
    output_of("/sbin/ldconfig", "-X", "-i", "-C", etc / "ld.so.cache", etc)
    for name in ("ld.so.cache", "nsswitch.conf"):
        host.mounts += ["--ro-bind", etc / name, f"/etc/{name}"]
    assert host(tree / "bin/id", "-u", "remote") == "4711"
    host.mounts += ["--tmpfs", "/usr/lib/locale"]
    # A locale as glibc 2.28 compiles it.
    older = store.realise("shell") / "lib/locale/C.utf8"
    host.mounts += ["--ro-bind", older, "/usr/lib/locale/xx_XX.utf8"]
    assert host(tree / "bin/locale", "charmap", LC_ALL="xx_XX.UTF-8") == "UTF-8"
