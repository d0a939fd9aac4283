"""The platform el9, which is like el8."""

import pytest

from derivations.catalogue import BUILT_IN, Catalogue
from derivations.plan.plan_builds import plan

EL8, EL9 = "el8_amd64_gcc13", "el9_amd64_gcc14"


def test_el9_has_every_recipe_of_el8():
    catalogue = Catalogue()
    el8 = catalogue.platform(EL8)
    files = map(catalogue.recipe, catalogue.names())
    names = [own.name for file in files if (own := file.choose(el8)) and own.platform == EL8]
    assert "py3-torch-cuda" in names
    for step in plan(catalogue, names, EL9):
        assert step.path.startswith(f"{EL9}/")
    assert plan(catalogue, ["gcc"], EL9)[0].derivation.version == "14.4.0"


@pytest.mark.large
def test_an_extension_runs_from_a_moved_el9_export(moved):
    tree, host = moved("py3-torch-scatter", platform=EL9)
    host.run(tree / "bin/python3", f"{BUILT_IN}/templates/torch-extension/scatter.py")
    libraries = tree.glob("lib/python3*/site-packages/torch_scatter/*.so")
    assert any(b"gcc 14.4.0" in library.read_bytes() for library in libraries)
