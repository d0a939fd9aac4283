"""The project in examples/cms."""

import json
import re
from collections import Counter

import pytest

from derivations.derivation import closure
from derivations.plan.plan_builds import plan
from store.context import catalogue_of
from store.settings import Settings, load_settings
from tests.support.driver import Driver
from tests.support.examples import copy_example, moved_export_of


@pytest.fixture
def project(tmp_path):
    return copy_example("cms", tmp_path)


@pytest.fixture
def steps(project):
    """What the example's users get. Test frameworks and other build tools are not among them."""
    return closure(plan(catalogue_of(Settings(project=str(project))), ["externals"]), "run")


def externals_of(steps):
    """The builds of CMS's external packages, which all come from Debian's source archives."""
    return {s.name: s.recipe.build for s in steps if any(x.debian for x in s.recipe.source)}


def test_its_packages_are_built_on_each_other_and_mostly_with_no_script(steps):
    assert {step.name for step in steps if step.pins} == {"gcc-runtime", "libxcrypt", "openssl"}
    builds = externals_of(steps).values()
    shared = {name for name, n in Counter(b.system for b in builds).items() if name and n > 1}
    scripted = [b for b in builds if b.before or b.after or b.system not in shared]
    assert len(builds) >= 60 and len(scripted) <= len(builds) / 5


def test_each_package_runs_its_own_tests_or_says_why_not(project, steps):
    def comments_on_tests(name):
        return re.search(r"(?m)^# .*\btests?\b", (project / f"recipes/{name}.toml").read_text())

    untested = [name for name, build in externals_of(steps).items() if not build.test]
    assert [name for name in untested if not comments_on_tests(name)] == []


@pytest.mark.hours
def test_the_job_runs_on_two_ranks_from_a_moved_export(project, tmp_path):
    tree, host = moved_export_of(project, tmp_path)
    mpirun = (tree / "bin/mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2")
    done = host.run("timeout", "300", *mpirun, "find-jets", HOME=host.folder)
    assert "PMIx" not in done.stderr, "it has not found its plugins"
    assert sorted(done.stdout.splitlines()) == [
        "rank 0 read jets of 200 and 100 GeV",
        "rank 1 read jets of 100 and 50 GeV",
    ]
    assert "Dataset {2, 2}" in host.run(tree / "bin/h5ls", "jets.h5").stdout


# Each pin with its version, and a compiled module of it.
COMPILED_PINS = {
    "bitarray": ("3.0.0", "bitarray._bitarray"),
    "cffi": ("1.17.1", "_cffi_backend"),
    "coverage": ("7.6.10", "coverage.tracer"),
    "markupsafe": ("3.0.2", "markupsafe._speedups"),
    "multidict": ("6.1.0", "multidict._multidict"),
    "psutil": ("6.1.1", "psutil._psutil_linux"),
    "pyrsistent": ("0.20.0", "pvectorc"),
    "simplejson": ("3.19.3", "simplejson._speedups"),
    "tornado": ("6.4.2", "tornado.speedups"),
    "wrapt": ("1.17.2", "wrapt._wrappers"),
}


@pytest.mark.hours
def test_ten_compiled_pins_build_on_its_own_cpython(project, tmp_path):
    """If your own store has the example, only the pins are compiled."""
    text = (project / "store.toml").read_text().replace('["externals"]', '["python3"]')
    pins = "".join(
        f'{name} = {{ version = "=={version}", no-binary = true }}\n'
        for name, (version, _) in COMPILED_PINS.items()
    )
    (project / "store.toml").write_text(f"{text}[pypi]\n{pins}")
    settings = load_settings()
    Driver(settings.root, settings.cache, tmp_path)("lock", cwd=project)
    steps = closure(plan(catalogue_of(Settings(project=str(project))), ["pins"]), "run")
    built = {step.name for step in steps if step.derivation.sources and not step.pins}
    assert built >= {"python3", *(f"pypi+{name}" for name in COMPILED_PINS)}

    tree, host = moved_export_of(project, tmp_path)
    modules = [module for _, module in COMPILED_PINS.values()]
    code = "import importlib, json, sys\n"
    code += f"files = [importlib.import_module(name).__file__ for name in {modules}]\n"
    code += "print(json.dumps([sys.version, files]))"
    version, files = json.loads(host(tree / "bin/python3", "-c", code))
    assert version.startswith("3.13.5 ") and "conda" not in version
    assert all(file.startswith(str(tree)) and file.endswith(".so") for file in files)
