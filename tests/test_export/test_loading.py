"""Libraries, their data and Python, by each route that an export offers."""

import os
import subprocess

import pytest

from tests.support.driver import output_of
from tests.support.exports import export_to
from tests.support.trees import run_environment

SITE = "lib/python3.12/site-packages"
NAMES = ("libcalc.so", "libcalc.so.1", "libcalc.so.1.0")
CHILDREN = """\
#!/usr/bin/python3
import multiprocessing, subprocess, sys
import calc

def backend(_):
    return calc.backend

if __name__ == "__main__":
    print(calc.backend, flush=True)
    subprocess.run([sys.executable, "-c", "import calc; print(calc.backend)"], check=True)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*pool.map(backend, [0]))
"""


def routes(tree, backend):
    door, name = ("", "calc") if backend == "cpu" else (f"scram_{backend}", f"calc-{backend}")
    (own,) = tree.glob(f"el8*/external/{name}/*")
    return [
        tree / "lib" / door,
        tree / SITE / door / "calc/lib",
        own / "lib",
        own / SITE / "calc/lib",
    ]


@pytest.mark.parametrize("backend", ["cpu", "cuda", "rocm"])
def test_sibling_and_data_are_found_by_every_name_and_route(host, stack, backend):
    load = stack / ".store/cpu/bin/calcload"
    for folder in routes(stack, backend):
        for name in NAMES:
            assert host(load, folder / name) == f"{backend} {backend} 1"


def test_a_library_loads_once_by_all_its_names_after_hard_links_are_split(host, stack, tmp_path):
    copy = tmp_path / "copy"
    subprocess.run(["cp", "-R", "-P", stack, copy], check=True)
    for tree in (stack, copy):
        files = [folder / name for folder in routes(tree, "rocm") for name in NAMES]
        counts = [line.split()[-1] for line in host(tree / "bin/calcload", *files).splitlines()]
        assert counts == [str(n + 1) for n in range(len(files))]


def test_a_library_loads_once_in_a_build(calc):
    script = "calcload $CALC_ROOT/lib/libcalc.so{,.1.0} /usr/lib/libcalc.so.1 >$out/said"
    calc.recipe("counted", script, requires=["calc"])
    assert (calc.realise("counted") / "said").read_text().split()[2::3] == ["1", "2", "3"]


def test_every_link_is_relative_and_leads_to_something_inside(stack):
    links = [f"{top}/{n}" for top, folders, files in os.walk(stack) for n in folders + files]
    links = list(filter(os.path.islink, links))
    assert len(links) > 50
    for link in links:
        assert not os.readlink(link).startswith("/")
        assert os.path.realpath(link, strict=True).startswith(f"{stack}/")


def test_a_launcher_works_through_a_link_and_by_a_relative_name(host, stack):
    (host.folder / "linked").symlink_to(stack / "bin/calcrun")
    assert host("./linked") == "cpu cpu"
    assert output_of("./calcrun", cwd=stack / "bin", env={"STORE_BACKEND": "rocm"}) == "rocm rocm"


def test_python_and_its_children_follow_the_backend(host, calc, tmp_path):
    files, requires = {"children": CHILDREN}, ["calc", "python3"]
    calc.recipe("children", "install -Dt $out/bin children", files=files, requires=requires)
    tree = export_to(calc, tmp_path / "first", "children", "calc-stack", link=True)
    tree = tree.rename(tmp_path / "second place")
    for backend in ("cpu", "cuda"):
        assert host(tree / "bin/children", STORE_BACKEND=backend).split() == [backend] * 3
    code = "import calc, ssl; print(calc.backend)"
    assert host(tree / "bin/python3", "-c", code, STORE_BACKEND="rocm", PATH=None) == "rocm"
    # Python brings its own libssl, libtinfo and libz, which the host's programs must not get.
    script = '. "$0"; ls / >/dev/null; git --version >/dev/null; bash -c "cat /proc/\\$\\$/maps; :"'
    maps = host("bash", "-c", script, tree / "init.sh")
    assert "libtinfo" in maps and str(tree) not in maps


def test_run_links_to_a_reference_area_and_copies_nothing(calc, empty_store):
    path = calc.realise("calc")
    with empty_store.context(references=(str(calc.root),)) as context:
        found = context.store.acquire(str(path.relative_to(calc.root)))
        variables = run_environment(context.store, [found], {})
        assert output_of("calcrun", env=variables) == "cpu cpu"
    (library,) = empty_store.root.glob(f".store/views/*/{SITE}/calc/lib/libhelper.so")
    assert library.resolve().is_relative_to(path)
