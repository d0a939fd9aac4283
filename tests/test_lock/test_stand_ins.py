"""A recipe takes the place of a package that an import would bring."""

import pytest

from derivations.derivation import closure
from derivations.errors import InputError
from tests.test_imports.registries import add_conda


@pytest.fixture
def zlib(stack, web):
    """An interpreter and a compiler that both bring libzlib, and our own zlib."""
    add_conda(web, "libzlib", "1.0", {})
    for name in ("interpreter", "compiler"):
        add_conda(web, name, "1.0", {}, ["libzlib"])
        stack.imports(name, "conda", [name])
        stack.lock(name)
    stack.recipe("zlib", 'provides.conda = ["libzlib"]', script="true", tools=["compiler"])
    return stack


def pins(step):
    return sorted(pin.name for member in closure([step], "run") for pin in member.pins)


def test_a_stand_in_replaces_the_pin_at_run_time_and_tools_keep_their_own(zlib):
    zlib.recipe("installer", requires=["interpreter"])
    zlib.recipe("module", script="true", requires=["interpreter"], tools=["compiler", "installer"])
    zlib.recipe("other", script="true", tools=["compiler"])
    module, other, own = zlib.plan("module", "other", "zlib")
    assert pins(module) == ["interpreter"] and own in closure([module], "run")
    compiler, installer = module.needs("build")
    assert pins(compiler) == ["compiler", "libzlib"]
    assert installer.needs() == module.needs("run")
    assert other.id == zlib.plan("other")[0].id
    assert pins(zlib.plan("module")[0]) == ["interpreter", "libzlib"]
    assert zlib.plan("module", stand_ins=["zlib"])[0].id == module.id


def test_the_tool_that_builds_a_stand_in_takes_it_when_it_is_part_of_the_stack(zlib):
    compiler, own = zlib.plan("compiler", "zlib")
    assert compiler.needs() == [own]
    assert pins(own.needs("build")[0]) == ["compiler", "libzlib"]


def test_a_stand_in_that_requires_the_import_is_a_cycle(zlib):
    zlib.recipe("zlib", 'provides.conda = ["libzlib"]', requires=["interpreter"])
    with pytest.raises(InputError, match="zlib -> interpreter -> zlib"):
        zlib.plan("zlib")
