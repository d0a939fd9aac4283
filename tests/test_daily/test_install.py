"""Installing into a project, and the environment that editors and shells use."""

import itertools
import json
import os
import signal
import subprocess
import time
import tomllib

import pytest

from store import api
from tests.support.driver import COMMAND, output_of, write_files
from tests.support.killing import killed_at, listing
from tests.test_imports.registries import add_conda, add_wheel


@pytest.fixture
def site(store, project, web):
    """A new project in a git checkout, with registries on loopback."""
    store("realise", "python3")
    for version in ("1.0", "2.0", "3.0rc1"):
        add_wheel(web, "alpha", version, {"alpha/__init__.py": f"V = '{version}'"}, ["beta"])
    add_wheel(web, "beta", "1.0", {"beta.py": ""})
    for version in ("1.0", "1.10"):
        add_conda(web, "tool", version, {"bin/tool": f"#!/bin/sh\necho {version}"})
    store.settings.write_text(f'registries = {{ conda = ["{web.url}"], pypi = ["{web.url}"] }}')
    subprocess.run(["git", "init", "-q"], check=True)
    return store


def alpha_of(python):
    return output_of(python, "-c", "import alpha; print(alpha.V)")


def test_each_origin_is_installed_changed_and_uninstalled(site, project):
    site.recipe("greeter", "mkdir $out/bin; echo 'echo hi' >$out/bin/hi; chmod +x $out/bin/hi")
    (project / "store.toml").write_text("# Ours.\n" + (project / "store.toml").read_text())
    done = site("install", "greeter", "Alpha<2", "conda:tool=1.0")
    assert done.stdout == f"{project}/.store-env\n"
    assert "greeter: a recipe" in done.stderr and "alpha: from PyPI" in done.stderr
    python = project / ".store-env/bin/python3"
    assert alpha_of(python) == output_of(project / ".store-env/bin/tool") == "1.0"
    output_of(python, "-m", "venv", "--without-pip", "--system-site-packages", project / "venv")
    kernel = output_of(python, "-c", "import sys; print(sys.executable)")

    listed = {tuple(line.split()) for line in site("list", "--installed").stdout.splitlines()}
    assert {
        ("beta", "1.0", "pypi"),
        ("tool", "1.0", "conda"),
        ("greeter", "1.0", "recipe"),
    } < listed
    rows = {row["name"]: row["newest"] for row in site.json("outdated")}
    assert rows == {"alpha": "2.0", "tool": "1.10"}
    site("install", "alpha>=2", "conda:tool>=1.5")
    assert output_of(project / ".store-env/bin/tool") == "1.10"
    assert [alpha_of(one) for one in (python, project / "venv/bin/python3", kernel)] == ["2.0"] * 3
    assert site.json("install", "alpha")["files"] == []
    assert (project / "store.toml").read_text().startswith("# Ours.\n")
    assert ".store-env" not in output_of("git", "status", "--porcelain")

    assert "does not ask for beta" in site("uninstall", "beta", code=2).stderr
    site("uninstall", "alpha", "tool")
    assert os.listdir(project / ".store-env/bin") == ["hi"]
    site("uninstall", "greeter")
    assert not os.path.lexists(project / ".store-env")


def test_a_package_that_is_listed_twice_is_changed_and_uninstalled_whole(site, project, web):
    add_conda(web, "other", "1.0", {"share/other": ""})
    site("install", "conda:other")
    file = project / "recipes/conda-pins.toml"
    twice = file.read_text().replace('"other"', '"tool>=1", "other", "tool<1.5"')
    for words, left in (
        (["install", "conda:tool=1.10"], ["tool=1.10", "other"]),
        (["uninstall", "tool"], ["other"]),
    ):
        file.write_text(twice)
        site(*words)
        assert tomllib.loads(file.read_text())["import"]["packages"] == left


def test_a_pin_with_several_requirements_keeps_them_until_a_version_is_given(site, project):
    file = project / "store.toml"
    several = 'alpha = [{ version = "<2" }, { version = ">=2", marker = "os_name == \'nt\'" }]'
    file.write_text(f"{file.read_text()}[pypi]\n{several}\n")
    site("install", "alpha")
    assert several in file.read_text() and alpha_of(project / ".store-env/bin/python3") == "1.0"
    site("install", "alpha==2.0")
    assert tomllib.loads(file.read_text())["pypi"] == {"alpha": "==2.0"}


@pytest.mark.parametrize("order", [["older conda:user"], ["conda:user", "older"]])
def test_conda_pins_share_a_package_that_a_recipe_imports(site, project, web, order):
    add_conda(web, "user", "1.0", {"share/user": ""}, ["tool"])
    (site.recipes / "older.toml").write_text(
        'name = "older"\nversion = "1"\nimport = { registry = "conda", packages = ["tool=1.0"] }'
    )
    for specs in order:
        site("install", *specs.split())
    assert output_of(project / ".store-env/bin/tool") == "1.0"
    assert (project / ".store-env/share/user").exists()
    assert site.json("install")["files"] == []


@pytest.mark.parametrize(
    ("spec", "code", "said"),
    [
        ("alpha>>1", 2, "is not a requirement"),
        ("alpha=1.0", 2, "NAME==1.2"),
        ("pip:alpha", 2, "recipe:, pypi: or conda:"),
        ("./alpha", 2, "store new"),
        ("alpha@1.0", 2, "alpha==1.0"),
        ("brokne", 2, "the project has broken"),
        ("alpha>9", 1, "alpha"),
        ("conda:absent", 1, "absent"),
        ("broken", 1, "broken"),
    ],
)
def test_an_error_leaves_the_project_as_it_was(site, project, spec, code, said):
    site.recipe("broken", "exit 3")
    site("install", "beta")
    before = listing(project)
    assert said in site("install", "alpha", spec, code=code).stderr
    assert listing(project) == before


def test_a_kill_leaves_the_project_as_it_was(site, project):
    site.recipe("slow", "echo begun; sleep 60")
    site("install", "beta")
    before = listing(project)
    with site.start("install", "alpha", "slow") as process:
        while "slow: building" not in (line := process.stderr.readline()):
            assert line
        process.send_signal(signal.SIGKILL)
    assert listing(project) == before


@pytest.mark.large
def test_after_a_kill_at_any_write_the_environment_works_and_the_command_finishes(site, project):
    def install(*specs):
        with site.context(project=str(project), registries=registries) as context:
            api.install(context, specs)

    registries = tomllib.loads(site.settings.read_text())["registries"]
    install("alpha==2.0")
    for step in itertools.count():
        install("alpha==1.0")
        before = (project / "store.toml").read_text()
        if not killed_at(step, lambda: install("alpha==2.0"), project):
            break
        if (project / "store.toml").read_text() == before:
            assert alpha_of(project / ".store-env/bin/python3") == "1.0"
        install()
        wanted = tomllib.loads((project / "store.toml").read_text())["pypi"]["alpha"]
        assert f"=={alpha_of(project / '.store-env/bin/python3')}" == wanted
    assert step > 3


def test_why_follows_the_pins_from_what_was_written(site, project, web):
    add_wheel(web, "gamma", "1.0", {}, ["alpha", "delta"])
    add_wheel(web, "delta", "1.0", {}, ["gamma"])
    add_wheel(web, "other", "1.0", {})
    site("install", "gamma", "other")
    chain = "pins -> pypi+gamma -> pypi+alpha -> pypi+beta\n"
    assert site("why", "pins", "--most", "5", "beta").stdout == site("why", "Beta").stdout == chain
    assert "pypi+delta -> pypi+gamma -> pypi+alpha" in site("why", "pypi:delta", "alpha").stdout
    site("why", "pypi:other", "pypi:beta", code=1)
    file = project / "store.toml"
    file.write_text(file.read_text().replace('gamma = "*"', "") + '[pypi-groups.dev]\ngamma = "*"')
    site("lock")
    assert site("why", "beta").stdout == chain.replace("pins", "pins-local")
    assert site("list", "--installed", "g*a").stdout.split() == ["gamma", "1.0", "pypi"]
    assert "`pins-local`" in site("report").stdout


def test_only_the_project_as_written_moves_the_link(site, project):
    site.recipe("worded", "echo $OPTION_WORD >$out/word; mkdir $out/share", toml='options.word="a"')
    site("install", "worded")
    view = os.readlink(project / ".store-env")
    site("realise", "--set", "worded.word=b")
    site("run", "python3", "--", "true")
    assert os.readlink(project / ".store-env") == view
    with (project / "store.toml").open("a") as file:
        file.write('[set]\nworded.word = "b"\n')
    site("run", "--", "true")
    assert os.readlink(project / ".store-env") != view


def test_the_link_is_in_no_source(site, project):
    source = '[[source]]\npath = "../.."\nexclude = ["recipes", "store.*", "settings.toml"]'
    site.recipe("whole", "ls -A >$out/names", toml=source)
    os.remove(project / ".gitignore")
    path = site.path("whole")
    site("install", "whole")
    assert site.path("whole") == path
    assert ".store-env" not in output_of("git", "status", "--porcelain")


def test_git_ignores_the_link_in_a_second_work_tree(store, project, tmp_path, monkeypatch):
    git = ("git", "-c", "user.name=Someone", "-c", "user.email=someone@example.org")
    output_of(*git, "init", "-q")
    output_of(*git, "commit", "-q", "--allow-empty", "-m", "Start")
    output_of(*git, "worktree", "add", "-q", second := tmp_path / "second")
    write_files(second, {"store.toml": 'packages = ["empty"]\nrecipes = ["recipes"]\n'})
    write_files(second, {"recipes/empty.toml": 'name = "empty"\nversion = "1"\nbare = true\n'})
    monkeypatch.chdir(second)
    store("realise")
    assert (second / ".store-env").is_symlink()
    assert ".store-env" not in output_of("git", "status", "--porcelain")


def test_gc_keeps_the_environment_while_its_link_is_there(site, new_store, project):
    site.recipe("kept", "mkdir $out/share; touch $out/share/kept")
    own = new_store("kept")
    own.env = site.env
    own("install", "kept")
    own("gc", "--older-than", "0s", "--only", "store")
    assert (project / ".store-env/share/kept").exists()
    assert f"{project}/.store-env" in own("root", "list").stdout
    assert "delete that link" in own("root", "remove", ".store-env", code=2).stderr
    (project / ".store-env").unlink()
    own("gc", "--older-than", "0s", "--only", "store")
    assert own.json("list", "--paths")["paths"] == []


def test_an_activated_shell_shows_it_and_sees_later_installs(site, project):
    site("install", "alpha<2")
    store = " ".join(COMMAND)
    script = f"""PS1='$ '; eval "$({store} activate)"; eval "$({store} activate)"; echo "$PS1"
        {store} install alpha==2.0 >/dev/null; python3 -c 'import alpha; print(alpha.V)'"""
    lines = output_of("bash", "-ec", script, env=site.environment()).splitlines()
    assert lines == [f"({project.name}) $ ", "2.0"]
    write_files(project, {"a.csh": site("activate", "--shell", "csh").stdout.encode()})
    found = output_of("tcsh", "-fc", "source a.csh; which python3", env={"PATH": os.defpath})
    assert found == f"{project}/.store-env/bin/python3"


def test_pip_is_refused_with_the_command_to_use(site, project, web):
    site("install", "beta")
    site.env["HOME"] = str(project / "home")
    said = site("run", "--", "pip", "install", "--index-url", web.url, "alpha", code=1).stderr
    assert "store install NAME" in said and not (project / "home/.local").exists()


@pytest.mark.parametrize("locks", [False, pytest.param(True, marks=pytest.mark.large)])
def test_the_template_for_wheels_is_for_the_projects_platform(site, project, locks):
    toml = 'template = "pypi"\nimport.packages = ["beta"]'
    site.recipe("wheels", toml=toml, requires=["py3-torch-rocm"])
    (project / "store.toml").write_text('recipes = ["recipes"]\npackages = ["wheels"]')
    assert "store lock wheels@1.0 --platform deb13_amd64_gcc14" in site("path", code=2).stderr
    if locks:
        assert site("lock").stdout.endswith("/wheels-1.0.deb13_amd64_gcc14.lock\n")
        assert "/deb13_amd64_gcc14/" in site("path").stdout


def test_a_dry_run_of_lock_says_what_would_move(site, project):
    site("install", "alpha<2")
    (project / "store.toml").write_text((project / "store.toml").read_text().replace("<2", "==2.0"))
    before = listing(project)
    assert "moved alpha 1.0 -> 2.0" in site("lock", "--dry-run").stderr
    assert listing(project) == before


def test_bump_takes_the_newest_tag(store, project, tmp_path_factory):
    repository = write_files(tmp_path_factory.mktemp("upstream"), {"a": "a"})
    git = ["git", "-C", repository, "-c", "user.name=A", "-c", "user.email=a@example.org"]
    for words in ("init -q", "add a", "commit -qm a", "tag v1.0", "tag v1.10", "tag v1.9"):
        output_of(*git, *words.split())
    commit = output_of(*git, "rev-parse", "HEAD")
    store.recipe("tagged", "true", toml=f'[[source]]\ngit = "{repository}"\ncommit = "{commit}"')
    source = f'[[source]]\nurl = "https://example.org/a.tar"\nsha256 = "{"0" * 64}"'
    store.recipe("silent", "true", toml=source)
    rows = store.json("outdated", "tagged", "silent")
    assert [(row["name"], row["newest"]) for row in rows] == [("tagged", "1.10"), ("silent", "")]
    store("bump", "tagged")
    assert "1.10 is its newest release" in store("bump", "tagged").stderr
    assert "upstream" in store("bump", "silent", code=2).stderr


def test_history_and_rollback_default_to_the_projects_name(store, project, tmp_path_factory):
    area = tmp_path_factory.mktemp("area")
    for word in ("first", "second"):
        store.recipe("released", f"mkdir $out/share; echo {word} >$out/share/word")
        store("publish", "released", "--to", area, "--view", project.name)
    assert len(store("history", "--from", area).stdout.splitlines()) == 2
    store("rollback", "--from", area)
    assert (area / f"views/{project.name}/share/word").read_text() == "first\n"


def test_other_tools_words_lead_to_ours(store):
    assert "store install numpy" in store("add", "numpy", code=2).stderr
    assert "store uninstall" in store("remove", "numpy", code=2).stderr
    assert "store lock --update" in store("update", code=2).stderr
    assert "put -- before" in store("run", "python", "-c", "1", code=2).stderr
    found = {row["name"] for row in store.json("list", "--search", "FORTRAN compiler")["recipes"]}
    assert "gfortran" in found and "cmake" not in found


def test_json_reports_what_was_made_skipped_and_failed(store):
    store.recipe("fine", f"touch $out/{time.time_ns()}")
    store.recipe("failing", "echo the cause; exit 3")
    store.recipe("above", "touch $out/a", requires=["failing"])
    error = json.loads(store("realise", "-k", "fine", "above", "--json", code=1).stdout)["error"]
    assert [path.split("/")[2] for path in (*error["made"], *error["skipped"])] == ["fine", "above"]
    with open(error["failed"][0]["log"]) as log:
        assert "the cause" in log.read()
    assert store.json("path", "absent", code=2)["error"]["reason"] == "unknown-recipe"
