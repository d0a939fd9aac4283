"""Each page's examples run in one shell from top to bottom, and must print what they show.

A `console` block shows its output, where `…` stands for any text. A guide also has `sh` blocks, to
paste, which must succeed. A block whose first line is a comment with a file's name is saved there.
`<!-- not run -->` above a block leaves it out, and `<!-- hours -->` keeps it for a test that
compiles the ROCm torch. With -s, each test prints what its commands printed.
"""

import os
import re
import shlex
import subprocess

import pytest

from store.base import disk
from store.settings import load_settings
from tests.support.driver import COMMAND, Driver, write_files
from tests.test_catalogue.rocm import EXTRA_LINES
from tests.test_docs.pages import exchanges, marked_blocks
from tests.test_publish.stand_in import R, StandIn

large = pytest.mark.large


def test_the_tutorial(store, tmp_path):
    store.env["STORE_RECIPES"] = ""
    run_page("docs/tutorial.md", store, tmp_path)


@large
def test_the_readme(new_store, tmp_path):
    run_page("README.md", new_store(), tmp_path)


@pytest.mark.parametrize(
    "page", ["audits", "caches", "explain", "exports", "gc", "publishing", "rollback"]
)
def test_a_page_about_app(page, new_store, tmp_path):
    store = new_store("shell")
    for name, requires, script in (
        ("libfoo", [], "mkdir $out/share; echo foo >$out/share/foo"),
        ("app", ["libfoo"], "install -D <(printf '#!/bin/sh\\necho hello') $out/bin/app"),
    ):
        text = f"name = '{name}'\nversion = '1.0'\nrequires = {requires}\n"
        (store.recipes / f"{name}.toml").write_text(f"{text}build.script = '''{script} '''\n")
    store("realise", "app")
    run_page(f"docs/{page}.md", store, tmp_path)


@pytest.fixture
def own(tmp_path):
    """The user's own store and settings, so that large packages are imported only once."""
    settings = load_settings()
    driver = Driver(settings.root, settings.cache, tmp_path)
    driver.env["STORE_SETTINGS"] = os.environ.get("STORE_SETTINGS", str(driver.settings))
    yield driver
    disk.remove_tree(str(tmp_path))


def test_the_guide_to_pull_requests(store, tmp_path):
    """It downloads only what the tutorial does."""
    run_guide("pull-requests", store, tmp_path)


@large
@pytest.mark.parametrize("guide", ["audit", "jupyter", "security-fix", "torch"])
def test_a_guide(guide, own, tmp_path):
    run_guide(guide, own, tmp_path)


@large
def test_the_guide_to_mpi(own, tmp_path):
    own.env |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    own.env["PRTE_MCA_rmaps_default_mapping_policy"] = ":oversubscribe"
    # Shared memory alone, so that the ranks use none of the host's networks.
    own.env |= {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,sm"}
    run_guide("mpi", own, tmp_path)


@pytest.mark.parametrize(
    "hours", [pytest.param(False, marks=large), pytest.param(True, marks=pytest.mark.hours)]
)
def test_the_guide_to_rocm(hours, own, tmp_path):
    """STORE_TEST_PROJECT adds lines to the project, so that it shares other tests' torch."""
    lines = (line for line in EXTRA_LINES if not line.startswith(("platform", "targets")))
    added = "".join(f"{line}\n" for line in lines)
    run_guide("rocm", own, tmp_path, hours=hours, renamed={"\n[pypi]": f"\n{added}[pypi]"})


@large
def test_the_guide_to_cvmfs(own, tmp_path):
    """With the imitation of cvmfs_server, and not with a real CVMFS."""
    server = StandIn(tmp_path.resolve() / "host", own)
    own.env |= {"STORE_CVMFS_ROOT": str(server.top)}
    own.env |= {"PATH": f"{server.top}/bin:{os.environ['PATH']}"}
    names = {"/cvmfs/sw.example.org": str(server.client), "sw.example.org": R}
    run_guide("cvmfs", own, tmp_path, renamed=names)
    assert server.calls().count("publish") == 4


@pytest.mark.parametrize(
    "blocks",
    [
        "```console\n$ echo one\ntwo\n```",
        "```console\n$ false && true\n```",
        "```sh\nfalse && true\ntrue\n```",
        "<!-- not run -->\n```sh\ntrue\n```\n```sh\nfalse\n```",
        "<!-- not rnu -->\n```sh\ntrue\n```\n```sh\ntrue\n```",
    ],
)
def test_a_wrong_example_fails(blocks, empty_store, tmp_path):
    (page := tmp_path / "page.md").write_text(blocks)
    with pytest.raises(AssertionError):
        run_page(page, empty_store, tmp_path, languages=("console", "sh"))


def run_guide(guide, store, tmp_path, **options):
    person = {"NAME": "Reader", "EMAIL": "reader@example.org"}
    store.env |= {f"GIT_{who}_{k}": v for who in ("AUTHOR", "COMMITTER") for k, v in person.items()}
    store.env |= {"JUPYTER_DATA_DIR": f"{tmp_path}/jupyter", "IPYTHONDIR": f"{tmp_path}/ipython"}
    store.env["STORE_RECIPES"] = ""
    run_page(f"docs/guides/{guide}.md", store, tmp_path, languages=("console", "sh"), **options)


def steps_of(page, languages, hours):
    """Each command, with the output that the page shows for it."""
    for language, text, mark in marked_blocks(page):
        assert mark in ("", "hours", "not run"), mark
        if mark == "not run" or (mark == "hours" and not hours):
            continue
        if file := re.match(r"(?:#!.*\n)?(?:#|//) (\S+)\n", text):
            yield f"printf %s {shlex.quote(text)} | install -Dm644 /dev/stdin {file[1]}", ""
        elif language == "console":
            yield from exchanges(text)
        elif language in languages:
            commands = re.findall(r"(?:.*\\\n)*.*<<'EOF'\n(?s:.*?)^EOF$|(?:.*\\\n)*.+", text, re.M)
            yield from ((command, "…") for command in commands)


def run_page(page, store, tmp_path, languages=("console",), hours=False, renamed=()):
    steps = list(steps_of(page, languages, hours))
    assert any(output for _, output in steps)
    for old, new in dict(renamed).items():
        steps = [(command.replace(old, new), output) for command, output in steps]
    # bash -e alone would go on after the first half of `a && b` has failed.
    script = "".join(f"{command}\n[ $? = 0 ]\nprintf '\\0'\n" for command, _ in steps)

    write_files(tmp_path, {"bin/store": f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n'})
    environment = store.environment()
    done = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", script],
        cwd=tmp_path,
        env=environment | {"PATH": f"{tmp_path}/bin:{environment['PATH']}"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
    )

    printed = done.stdout.split("\0")
    for (command, _), output in zip(steps, printed, strict=False):
        print(f"$ {command}\n{output}", end="")
    assert done.returncode == 0, f"$ {steps[len(printed) - 1][0]}\n{printed[-1]}{done.stderr}"
    for (command, expected), output in zip(steps, printed[:-1], strict=True):
        pattern = ".*".join(map(re.escape, expected.split("…")))
        assert re.fullmatch(pattern, output, re.DOTALL), f"$ {command}\n{output}"
