import pytest

from derivations.catalogue import Catalogue
from derivations.plan.plan_builds import plan
from store.settings import load_settings

SHA256 = "ab" * 32
RECIPE = f'''\
name = "app"
version = "1.10"
description = "Café"
bare = true
build-requires = []

[options]
level = 3

[import]
registry = "conda"
packages = ["one"]

[[source]]
url = "https://example.org/a-{{version}}.tar.gz"
sha256 = "{SHA256}"

[[source]]
url = "https://example.org/b.txt"
sha256 = "{"cd" * 32}"

[build]
memory-per-job = "2G"
script = """
make
make install
"""

[versions."2.0".build]
memory-per-job = "4G"
'''
LOCK = f"""\
{{"format":1,
"request":{{"registry":"conda","packages":["one"]}},
"packages":[
{{"name":"one","version":"1","file":"noarch/one.conda","sha256":"{SHA256}","size":10}},
{{"name":"two","version":"2","file":"noarch/two.conda","sha256":"{SHA256}","size":20}}
]}}
"""
SETTINGS = """\
# Café
root = "störe"
jobs = 8
compile-cache-size = "20G"
pull-from = ["https://example.org/cache"]

[registries]
conda = ["https://example.org/conda-forge"]
"""


class Documents:
    """A recipe, its lock file and settings. Nothing is fetched from the addresses in them."""

    def __init__(self, folder):
        self.folder = folder
        self.clean = {"recipe": RECIPE, "lock": LOCK, "settings": SETTINGS}
        names = ("app.toml", "app-1.10.el8_amd64_gcc13.lock", "settings.toml")
        self.files = {kind: folder / name for kind, name in zip(self.clean, names, strict=True)}
        for kind, text in self.clean.items():
            self.files[kind].write_bytes(text.encode())

    def read(self, kind, content=None):
        """What the product makes of the file: the recipe's path, or the settings."""
        content = self.clean[kind] if content is None else content
        self.files[kind].write_bytes(content if isinstance(content, bytes) else content.encode())
        if kind == "settings":
            return load_settings()
        return plan(Catalogue([str(self.folder)]), ["app"])[0].path


@pytest.fixture
def documents(tmp_path, monkeypatch):
    for name in ("ROOT", "CACHE", "RECIPES", "REFERENCES"):
        monkeypatch.delenv(f"STORE_{name}", raising=False)
    monkeypatch.setenv("STORE_SETTINGS", str(tmp_path / "settings.toml"))
    return Documents(tmp_path)
