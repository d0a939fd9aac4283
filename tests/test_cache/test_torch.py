"""The real torch closures through a cache. With -s, each test prints what it moved."""

import os
import shutil
from pathlib import Path

import pytest

from derivations.catalogue import BUILT_IN
from store.base.units import size_text
from tests.support.driver import opened

pytestmark = pytest.mark.parametrize(
    "name",
    [
        pytest.param("py3-torch", marks=pytest.mark.large),
        pytest.param("py3-torch-rocm", marks=pytest.mark.hours),
    ],
)
EDIT = 'echo "edited = True" >> "$out/$site_packages/torch/nn/functional.py"'
USE = """
import torch
x = torch.ones(8, 8, requires_grad=True)
(x @ x).sum().backward()
assert x.grad.eq(16).all()
print(hasattr(torch.nn.functional, "edited"), bool(torch.version.hip))
print(open("/proc/self/maps").read())
"""


@pytest.fixture
def builder(store, folder):
    """With the user's compile cache, so that the edited ROCm torch is not compiled again."""
    store.cache = Path(os.environ.get("STORE_CACHE", "~/.cache/store")).expanduser()
    yield store
    shutil.rmtree(folder, ignore_errors=True)


def test_the_closure_runs_from_another_root(builder, there, key, http, name):
    size = _closure_size(builder, builder.realise(name))
    pushed = builder.json("push", name, "--to", http.to, "--key", key)
    pulled = there.json("pull", name, "--from", http.url, "--trust", f"{key}.pub")
    assert sorted(pulled["moved"]) == sorted(pushed["moved"])
    assert len(http.requests) < opened(pulled["paths"][0]).manifest.files / 10
    there("verify")
    _use(there, builder, name, edited=False)
    print(f"\n{name}: {size_text(size)} in {len(pulled['moved'])} paths")
    print(f"pulled in {size_text(sum(http.sizes))} and {len(http.requests)} requests")


def test_a_one_line_change_moves_under_a_hundredth(builder, there, sites, key, http, name):
    push = ["push", name, "--to", http.to, "--key", key]
    pull = ["pull", name, "--from", http.url, "--trust", f"{key}.pub"]
    old = builder.realise(name)
    builder(*push)
    there(*pull)

    recipe = Path(shutil.copytree(f"{BUILT_IN}/{name}", builder.recipes / name))
    if (script := recipe / "build.sh").exists():
        script.write_text(f"{script.read_text()}\n{EDIT}\n")
    else:
        text, start = (recipe / "recipe.toml").read_text(), 'build.script = """\n'
        (recipe / "recipe.toml").write_text(text.replace(start, f"{start}{EDIT}\n"))
    there.recipes = builder.recipes
    new = builder.realise(name)
    assert new != old

    # A machine that has never pushed has to read the cache's indexes too.
    builder.cache = sites().cache
    pushed = builder.json(*push)
    http.sizes.clear()
    assert there.json(*pull)["moved"] == pushed["moved"] == [opened(new).path]
    size = _closure_size(builder, new)
    moved = {"push": pushed["bytes-sent"] + pushed["bytes-received"], "pull": sum(http.sizes)}
    for direction, count in moved.items():
        print(f"\n{name}: {direction} moved {size_text(count)} of {size_text(size)}")
    assert max(moved.values()) < size / 100
    _use(there, builder, name, edited=True)


def _closure_size(site, location):
    with site.context() as context:
        return sum(path.manifest.size for path in context.store.closure([opened(location)]))


def _use(site, builder, name, edited):
    facts, _, mapped = site("run", name, "--", "python3", "-c", USE).stdout.partition("\n")
    assert facts == f"{edited} {name.endswith('rocm')}"
    libraries = [line for line in mapped.splitlines() if "libtorch_cpu" in line]
    assert libraries
    assert all(f" {site.root}/" in line for line in libraries)
    assert str(builder.root) not in mapped
