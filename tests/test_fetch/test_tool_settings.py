"""The settings of conda, pip and uv are read as those tools read them, or are refused."""

import os

import pytest

from derivations.errors import InputError
from store.registries.conda import conda_settings
from store.registries.conda.channels import public_channel
from store.registries.interface import registry_named
from store.registries.pypi.indexes import public_index
from store.settings import Settings
from tests.support.driver import write_files

A, B = "https://a.test/conda-forge", "https://b.test/conda-forge"
# The files, the variables, and where conda-forge then is. `~` is the directory of the files.
CONDA = [
    ({}, {}, [public_channel()]),
    ({".condarc": "channels: [defaults]\ndefault_channels:"}, {}, [public_channel()]),
    ({".condarc": "channels: [conda-forge, bioconda]"}, {}, [public_channel()]),
    ({".condarc": "channels: [https://a.test/pkgs/main]"}, {}, [public_channel()]),
    ({".condarc": f"channels: [{A}/]"}, {}, [A]),
    ({".condarc": "channels: [defaults, https://a.test/any]"}, {}, ["https://a.test/any"]),
    ({".condarc": f"custom_multichannels: {{conda-forge: [{A}, {B}]}}"}, {}, [A, B]),
    ({".condarc": f"channels: [ours]\ncustom_multichannels: {{ours: [{A}]}}"}, {}, [A]),
    ({".condarc": f"channels: [defaults]\ndefault_channels: [{A}]"}, {}, [A]),
    ({".condarc": "channel_alias: https://${HOST}"}, {"HOST": "a.test"}, [A]),
    ({".condarc": "channels: [$MIRROR]"}, {"MIRROR": A}, [A]),
    (
        {"env/.condarc": f"channels: [{A}]", ".condarc": f"channels: [{B}]"},
        {"CONDA_PREFIX": "~/env"},
        [A, B],
    ),
    ({"base/condarc": f"channels: [{A}]"}, {"CONDA_EXE": "~/base/bin/conda"}, [A]),
    ({"xdg/conda/.condarc": f"channels: [{A}]"}, {"XDG_CONFIG_HOME": "~/xdg"}, [A]),
    (
        {
            ".conda/condarc.d/1.yml": f"channels: [{B}]",
            ".conda/condarc.d/2.yaml": f"channels: [{A}]",
        },
        {},
        [A, B],
    ),
    (
        {
            ".conda/condarc": "custom_channels: {conda-forge: https://a.test}",
            ".condarc": "custom_channels: {other: https://b.test}",
        },
        {},
        [A],
    ),
    ({".conda/condarc": f"channels: #!final\n - {A}", ".condarc": f"channels: [{B}]"}, {}, [A]),
    ({".conda/condarc": f"channels:\n - {A} #!top", ".condarc": f"channels: [{B}]"}, {}, [A, B]),
    ({".conda/condarc": f"channels: [{A}]", ".condarc": f"channels:\n - {B} #!bottom"}, {}, [A, B]),
    ({".condarc": f"channels: [{B}]"}, {"CONDA_CHANNELS": A}, [A, B]),
]


@pytest.fixture
def found(tmp_path, monkeypatch):
    """Gives a registry's addresses for a user who has only these files and variables."""
    for name in list(os.environ):
        if name.startswith(("CONDA", "MAMBA", "PIP_", "UV_", "XDG_", "VIRTUAL_ENV")):
            monkeypatch.delenv(name)
    monkeypatch.setattr(conda_settings, "SYSTEM_DIRECTORIES", ())
    monkeypatch.chdir(tmp_path)

    def found(registry, files, variables=(), **options):
        write_files(tmp_path, files)
        for name, text in ({"HOME": "~", "PATH": "~"} | dict(variables)).items():
            monkeypatch.setenv(name, text.replace("~", str(tmp_path)))
        return list(map(str, registry_named(registry).places(Settings(), **options).urls))

    return found


@pytest.mark.parametrize(("files", "variables", "urls"), CONDA)
def test_conda_forge_is_where_conda_finds_it(found, files, variables, urls):
    assert found("conda", files, variables) == urls


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("channels: ['${UNSET}/conda-forge']", "UNSET}, which is not set"),
        ("denylist_channels: [conda-forge]", "allow no address"),
        (f"allowlist_channels: [{A}]", "allow no address"),
        ("channels: conda-forge", "wrong kind"),
        ("channels: [", "not a YAML table"),
        ("just text", "not a YAML table"),
    ],
)
def test_conda_settings_that_cannot_be_followed_are_refused(found, text, said):
    with pytest.raises(InputError, match=said):
        found("conda", {".condarc": text})


@pytest.mark.parametrize(
    ("registry", "files", "variables"),
    [
        ("conda", {".condarc": "channels: [https://me:hunter2@a.test/ours, conda-forge]"}, {}),
        ("conda", {".condarc": "channels: [bioconda]"}, {}),
        ("pypi", {}, {"UV_INDEX": "ours=https://me:hunter2@a.test/simple"}),
        ("pypi", {}, {"UV_FIND_LINKS": "~/wheels"}),
        ("pypi", {}, {"UV_INDEX_URL": "https://a.test", "PIP_INDEX_URL": "https://b.test"}),
        ("pypi", {".config/uv/uv.toml": "pip.no-index = true"}, {}),
        ("pypi", {"uv.toml": 'index-url = "https://a.test"'}, {}),
        ("pypi", {"pyproject.toml": '[[tool.uv.index]]\nurl = "https://a.test"'}, {}),
    ],
)
def test_a_place_that_would_be_passed_over_stops_solving_but_not_fetching(
    found, registry, files, variables
):
    with pytest.raises(InputError, match="would take the packages from elsewhere") as raised:
        found(registry, files, variables)
    assert "hunter2" not in raised.value.message + raised.value.hint
    assert found(registry, {}, by_digest=True)


OURS = "[global]\nindex-url = https://a.test"


@pytest.mark.parametrize(
    ("files", "variables"),
    [
        ({"venv/pip.conf": OURS}, {"VIRTUAL_ENV": "~/venv"}),
        ({"env/pip.conf": OURS}, {"CONDA_PREFIX": "~/env"}),
        ({".config/pip/pip.conf": OURS}, {"XDG_CONFIG_HOME": ""}),
        ({".pip/pip.conf": "[install]\n--index_url = https://a.test"}, {}),
        (
            {"own": OURS, ".pip/pip.conf": "[install]\nindex-url = https://b.test"},
            {"PIP_CONFIG_FILE": "~/own"},
        ),
        ({}, {"PIP_PYPI_URL": "https://a.test"}),
        ({}, {"UV_DEFAULT_INDEX": "https://a.test"}),
        ({".config/uv/uv.toml": 'index = [{ url = "https://a.test", default = true }]'}, {}),
        ({".pip/pip.conf": OURS, "uv.toml": 'index-url = "https://a.test/"'}, {}),
    ],
)
def test_the_index_is_where_pip_or_uv_finds_it(found, files, variables):
    urls = found("pypi", files, variables)
    assert urls[0] == "https://a.test" and public_index().rstrip("/") not in urls
