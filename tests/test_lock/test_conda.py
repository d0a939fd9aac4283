"""conda locks, over what the closure holds."""

import json
from pathlib import Path

import pytest

from derivations.errors import Error
from store import api
from store.registries.download_build_inputs import fetch_pin
from tests.test_imports.registries import sha256


@pytest.fixture
def package(web):
    records = {}
    web.files["/noarch/repodata.json"] = b"{}"

    def add(name, version, *depends, build="0", **more):
        file = f"{name}-{version}-{build}.conda"
        record = {"name": name, "version": version, "build": build, "build_number": 0}
        records[file] = record | {"depends": depends, "sha256": sha256(file.encode())} | more
        web.files["/linux-64/repodata.json"] = json.dumps({"packages.conda": records}).encode()

    add.records = records
    return add


def test_a_held_packages_constraint_binds_what_is_added(stack, package):
    package("aa", "1.0", constrains=["bb <2"])
    package("bb", "1.0")
    package("bb", "2.0")
    stack.imports("low", "conda", ["aa"])
    stack.imports("high", "conda", ["bb"], ["low"])
    assert stack.lock("high") == {"bb": "1.0"}
    assert "added bb 1.0 (not 2.0, as it does not fit the rest)" in stack.said
    stack.imports("high", "conda", ["bb >=2"], ["low"])
    said = stack.refusal("high")
    assert "needs bb 2.0, but aa allows only bb <2" in said
    assert "low holds aa 1.0 (high -> low)" in said
    package("viewer", "1.0", "toolkit")
    package("toolkit", "1.0", "bb >=2")
    stack.imports("high", "conda", ["viewer"], ["low"])
    assert "viewer -> toolkit needs bb 2.0, but aa allows only bb <2" in stack.refusal("high")


def test_a_constraint_that_the_catalogue_waives_keeps_nothing_out(stack, package):
    package("libsqlite", "3.0", constrains=["icu <0.0a0"])
    package("icu", "78.3")
    package("nodejs", "12.0")
    package("nodejs", "26.0", "icu")
    stack.imports("low", "conda", ["libsqlite"])
    stack.imports("high", "conda", ["nodejs"], ["low"])
    assert stack.lock("high") == {"nodejs": "26.0", "icu": "78.3"}


def test_a_conflict_with_a_held_package_takes_a_few_lines(stack, package):
    package("libprotobuf", "7")
    package("libprotobuf", "6")
    for number in range(100):
        package("libonnx", f"1.{number}", "libprotobuf 6.*")
    package("onnx", "1.0", "libonnx")
    stack.imports("ours", "conda", ["libprotobuf"])
    stack.imports("pins", "conda", ["onnx"], ["ours"])
    assert stack.refusal("pins").splitlines()[1:-1] == [
        "  onnx -> libonnx 1.99 needs libprotobuf 6.*",
        "  ours holds libprotobuf 7 (pins -> ours)",
    ]


def test_a_recipe_can_give_a_virtual_package(stack, package):
    package("gpu", "1.0", "__cuda >=12")
    package("kernels", "1.0", "__cuda >=12", "gpu")
    stack.imports("low", "conda", ["gpu"])
    assert 'import.virtual = ["__cuda=VERSION"]' in stack.refusal("low")
    stack.imports("low", "conda", ["gpu"], virtual=["__cuda=12.9"])
    stack.imports("high", "conda", ["kernels"], ["low"])
    assert stack.lock("high") == {"gpu": "1.0", "kernels": "1.0"}


def test_provided_packages_and_python_packages_from_source_are_fixed(stack, package):
    package("python", "3.12.1")
    package("libzlib", "1.3")
    package("hep_units", "2.0", "python")
    package("zstd", "1.5")
    package("particle", "1.0", "hep_units", "libzlib >=1", "zstd")
    package("particle", "2.0", "libzlib >=1.3")
    stack.recipe("ours", 'provides = { conda = ["libzlib"], pypi = ["hep-units", "zstd"] }')
    stack.imports("pins", "conda", ["particle"], ["ours"])
    assert stack.lock("pins") == {"particle": "1.0", "zstd": "1.5"}
    assert "uses libzlib 1.0 of ours" in stack.said and "uses hep_units 1.0" in stack.said
    assert stack.plan("pins")


def test_pins_stay_until_they_are_updated_or_leave_the_index(stack, package):
    for name in ("aa", "bb", "cc"):
        package(name, "1.0")
    stack.imports("pins", "conda", ["aa", "bb", "cc"])
    stack.lock("pins")
    del package.records["cc-1.0-0.conda"]
    for name in ("aa", "bb", "cc"):
        package(name, "2.0")
    assert stack.lock("pins", update=["aa"]) == {"aa": "2.0", "bb": "1.0", "cc": "2.0"}
    del package.records["bb-1.0-0.conda"]
    package("dd", "1.0", "bb 1.0 0")
    stack.imports("high", "conda", ["dd"], ["pins"])
    assert stack.lock("high") == {"bb": "1.0", "dd": "1.0"}


def test_the_packages_of_an_extra_are_locked(stack, package):
    for name in ("kernels", "driver", "manual"):
        package(name, "1.0")
    package("blas", "1.0", extra_depends={"fast": ["driver"]})
    extras = {"gpu": ["kernels", "blas[extras=[fast]]"], "docs": ["manual"]}
    package("ex", "1.0", "blas", extra_depends=extras)
    wanted = dict.fromkeys(["ex", "blas", "kernels", "driver"], "1.0")
    stack.imports("low", "conda", ["ex[extras=[gpu]]"])
    assert stack.lock("low") == wanted
    stack.imports("low", "conda", ["ex"])
    stack.imports("high", "conda", ["ex[extras=[gpu]]"], ["low"])
    assert stack.lock("low") == {"ex": "1.0", "blas": "1.0"}
    assert stack.lock("high") == wanted
    stack.imports("low", "conda", ["ex[extras=[gpus]]"])
    assert "ex 1.0 has no extra named gpus; it has docs, gpu" in stack.refusal("low")


@pytest.mark.parametrize("needs", ["1 x86_64_v3", "1.* ^(haswell|x86_64_v3|zen)$"])
def test_the_hint_for_a_kind_of_processor_works(stack, package, needs):
    package("fast", "1.0", f"__archspec {needs}")
    stack.imports("pins", "conda", ["fast"])
    assert 'import.virtual = ["__archspec=1=x86_64_v3"]' in stack.refusal("pins")
    stack.imports("pins", "conda", ["fast"], virtual=["__archspec=1=x86_64_v3"])
    assert stack.lock("pins") == {"fast": "1.0"}


@pytest.mark.parametrize("spec", ["blas=2.120=mkl", "conda-forge::blas=*=mkl", "blas 2.120 mkl"])
def test_a_build_string_chooses_the_build(stack, package, spec):
    package("blas", "2.120", build="mkl")
    package("blas", "2.120", build="openblas", build_number=5)
    stack.imports("pins", "conda", [spec])
    stack.lock("pins")
    assert stack.pins["blas"]["file"].endswith("blas-2.120-mkl.conda")


def test_a_spec_of_another_channel_is_refused(stack, package, web):
    package("foo", "1.0")
    for spec in ("ours::foo", "foo[channel=ours]", "conda-forge/label/dev::foo"):
        stack.imports("pins", "conda", [spec])
        assert "would take the packages from elsewhere" in stack.refusal("pins")
    stack.imports("pins", "conda", [f"{web.url}::foo"])
    assert "by its address" in stack.refusal("pins")


def test_a_channel_that_cannot_be_read_is_named_when_its_mirror_is_used(stack, package, web):
    package("foo", "1.0")
    stack.imports("pins", "conda", ["foo"])
    stack.settings["registries"]["conda"] = (f"{web.url}/gone", web.url)
    assert stack.lock("pins") == {"foo": "1.0"}
    assert f"HTTP 404, so {web.url}/ is used instead" in stack.said


def test_named_channels_are_read_in_their_order(stack, package, web):
    package("tool", "9")
    package("library", "1")
    names = ("tool", "library", "only")
    records = {
        f"{name}-2-0.conda": package.records["tool-9-0.conda"]
        | {"name": name, "version": "2", "sha256": sha256(name.encode())}
        for name in names
    }
    web.files["/lab/linux-64/repodata.json"] = json.dumps({"packages.conda": records}).encode()
    web.files["/lab/noarch/repodata.json"] = b"{}"
    stack.imports("ours", "conda", names, channels=["lab"])
    assert 'add lab = "ADDRESS" under [channels]' in stack.refusal("ours")
    stack.settings["channels"] = {"lab": f"{web.url}/lab"}
    assert stack.lock("ours") == {"tool": "2", "library": "2", "only": "2"}
    stack.imports("ours", "conda", names, channels=["conda-forge", "lab"])
    assert stack.lock("ours") == {"tool": "9", "library": "1", "only": "2"}
    stack.imports("ours", "conda", ["lab::tool", "library"])
    assert stack.lock("ours") == {"tool": "2", "library": "1"}
    assert (stack.pins["tool"]["index"], stack.pins["library"].get("index")) == ("lab", None)
    web.files["/lab/linux-64/tool-2-0.conda"] = b"tool"
    with stack.store.context(**stack.settings) as context:
        (step,) = stack.plan("ours")
        assert Path(fetch_pin(context, step, step.pins[1])).read_bytes() == b"tool"


@pytest.mark.parametrize(
    ("file", "data"), [("repodata.json", b"<html>"), ("repodata.json.zst", b"\x28\xb5\x2f\xfd")]
)
def test_a_damaged_index_does_not_pass_for_one_with_nothing_newer(stack, package, web, file, data):
    package("aa", "1.0")
    stack.imports("low", "conda", ["aa"])
    stack.lock("low")
    web.files[f"/linux-64/{file}"] = data
    with stack.store.context(**stack.settings) as context, pytest.raises(Error, match="index"):
        api.outdated(context, api.Request(["low"]))
    assert "index" in stack.refusal("low", refresh=True)
