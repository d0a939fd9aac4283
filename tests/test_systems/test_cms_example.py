"""The project in examples/cms."""

import pytest

from derivations.derivation import closure
from derivations.plan.plan_builds import plan
from store.context import catalogue_of
from store.settings import Settings
from tests.support.examples import copy_example, moved_export_of


@pytest.fixture
def project(tmp_path):
    return copy_example("cms", tmp_path)


def test_its_packages_are_built_on_each_other_and_mostly_with_no_script(project):
    steps = closure(plan(catalogue_of(Settings(project=str(project))), ["externals"]), "run")
    assert {step.name for step in steps if step.pins} == {"gcc-runtime", "libxcrypt", "openssl"}
    builds = [step.recipe.build for step in steps if any(s.debian for s in step.recipe.source)]
    scripted = [build for build in builds if build.before or build.after or not build.system]
    assert len(builds) >= 60 and len(scripted) <= len(builds) / 5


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
