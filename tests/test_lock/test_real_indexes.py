"""On the real indexes, a lock is what pip or apt would install. -s shows each difference."""

import json
import os
import platform as host
import random
import re
import subprocess
import sys
from urllib.parse import unquote

import msgspec
import pytest

from derivations.recipes.recipe import Import
from store.context import Context
from store.registries.debian.archive_addresses import main_archives, security_archives
from store.registries.debian.solve import solve_debian
from store.registries.interface import registry_named
from store.registries.pypi.solve import solve_pypi
from store.registries.solver_types import Problem, UnsolvableError
from store.settings import Settings
from tests.support.driver import output_of, write_files

pytestmark = pytest.mark.large

# Requests are split at blanks, and the requirements of one at `+`.
REQUESTS = """
    requests requests[socks] requests==2.25.1 flask flask<2 flask[async] httpx httpx[http2,cli]
    rich rich<13 typer typer<0.10 click==7.* jinja2<3 pytest pytest==6.2.5 pytest-cov pytest-xdist
    hypothesis attrs cattrs pydantic pydantic<2 pydantic[email] fastapi fastapi<0.100 starlette
    uvicorn aiohttp anyio[trio] trio tornado werkzeug==2.0.* itsdangerous marshmallow jsonschema
    jsonschema[format] jsonschema<4 PyYAML ruamel.yaml toml tomlkit python-dateutil arrow pendulum
    pytz tqdm tabulate colorama structlog loguru tenacity cachetools more-itertools toolz six
    packaging<22 build wheel flit hatchling setuptools-scm pre-commit tox isort flake8
    flake8==3.9.2 pylint pycodestyle beautifulsoup4 html5lib markdown markdown-it-py[linkify]
    docutils<0.18 mkdocs pyparsing==2.4.7 lark nltk==3.6.2 hepunits particle decaylanguage<0.1+six
    einops fsspec[http] filelock platformdirs zope.interface alembic peewee>=3+six redis kombu
    celery traitlets jupyter-core nbformat importlib-metadata<5 typing_extensions==4.0.*
    urllib3<2+requests flask+werkzeug<2.1 httpx+httpcore<0.17 pytest+pluggy<1
    requests>2.10+idna<2.6+urllib3>2 requests==2.31.0+urllib3<1.21 attrs==21.1.0
"""


@pytest.fixture
def context(store):
    # The mirror that tests use may lag behind.
    settings = Settings(root=str(store.root), cache=str(store.cache), debian_snapshot=True)
    with Context(settings) as context:
        yield context


def pins_of(solve, context, request, platform):
    try:
        return solve(context, Problem("request", request, platform)).pins
    except UnsolvableError:
        return []


def test_pypi_locks_are_what_pip_would_install(context, tmp_path):
    # pip applies markers for the Python that runs it, so this one stands for the platform.
    here = {"python": "{}.{}".format(*sys.version_info), "glibc": host.libc_ver()[1]}
    platform = msgspec.structs.replace(context.catalogue.platform("el8_amd64_gcc13"), **here)
    install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    output_of(sys.executable, *install, "--target", tmp_path / "pip", "pip", env=os.environ)
    newest = os.environ | {"PYTHONPATH": str(tmp_path / "pip")}
    install += ["--dry-run", "--ignore-installed", "--only-binary=:all:", "--report=-"]
    differences = {}
    assert len(REQUESTS.split()) >= 100
    for text in REQUESTS.split():
        packages = tuple(text.split("+"))
        done = subprocess.run(
            [sys.executable, *install, *packages], env=newest, capture_output=True
        )
        assert not done.returncode or re.search(b"ResolutionImpossible|No matching", done.stderr)
        urls = [
            item["download_info"]["url"]
            for item in json.loads(done.stdout or "{}").get("install", ())
        ]
        theirs = {unquote(url.rpartition("/")[2]) for url in urls}
        ours = {
            pin.file for pin in pins_of(solve_pypi, context, Import("pypi", packages), platform)
        }
        if ours != theirs:
            differences[text] = {"ours": sorted(ours - theirs), "pip's": sorted(theirs - ours)}
            print(text, differences[text])
    # pip is not let build here, so it differs where a request has only a source distribution.
    assert not [
        text
        for text, found in differences.items()
        if all(f.endswith(".whl") for f in found["ours"])
    ]


def test_debian_locks_are_what_apt_would_install(context, tmp_path):
    platform = context.catalogue.platform("deb13_amd64_gcc14")
    suite = platform.debian_suites[0]
    addresses = registry_named("debian").places(context.settings).urls
    start = f"deb [signed-by={context.settings.debian_keyring}]"
    source = f"{start} {main_archives(addresses)[0].reveal()} {suite} main\n"
    source += f"{start} {security_archives(addresses)[0].reveal()} {suite}-security main\n"
    files = {
        "etc/apt/sources.list": source,
        "var/lib/dpkg/status": "",
        "var/lib/apt/lists/partial/x": "",
    }
    files |= {"var/cache/apt/archives/partial/x": "", "etc/apt/preferences.d/.x": ""}
    files["apt.conf"] = f"""
        Dir "{tmp_path}"; Dir::State::status "{tmp_path}/var/lib/dpkg/status";
        APT::Install-Recommends "false"; APT::Sandbox::User ""; Acquire::Languages "none";
    """
    variables = os.environ | {"APT_CONFIG": str(write_files(tmp_path, files) / "apt.conf")}
    output_of("apt-get", "update", "--error-on=any", env=variables)
    names = sorted(output_of("apt-cache", "pkgnames", env=variables).split())

    def apt_takes(*wanted):
        command = ["apt-get", "--print-uris", "-qq", "install", *wanted]
        listed = subprocess.run(command, env=variables, capture_output=True, text=True).stdout
        return {unquote(file) for file in re.findall(r"(?m)^'\S+/(\S+)'", listed)}

    different = []
    for name in ["gcc-multilib", *random.Random(0).sample(names, 199)]:
        pins = pins_of(solve_debian, context, Import("debian", (name,)), platform)
        ours, theirs = {pin.file.rpartition("/")[2] for pin in pins}, apt_takes(name)
        if ours != theirs:
            different.append(name)
            print(name, "ours:", *ours - theirs, "apt's:", *theirs - ours, flush=True)
            # Among equal providers apt goes by its cache's order. It must accept our choice.
            assert ours and apt_takes(*(pin.name for pin in pins)) == ours
    assert len(different) <= 4
