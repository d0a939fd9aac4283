"""PyPI locks are what pip would install, over what the closure holds."""

import json
import random
import re

import pytest

from derivations.errors import InputError
from store.fetch import downloads
from tests.support.archives import tar_of, zip_of
from tests.test_imports.registries import add_conda, sha256


@pytest.fixture
def wheel(web):
    def add(name, version, *requires, tag="py3-none-any", fields=(), link="", files=None):
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *fields]
        lines += [f"Requires-Dist: {text}" for text in requires]
        data = zip_of((files or {}) | {f"{name}-{version}.dist-info/METADATA": "\n".join(lines)})
        web.files[f"/files/{(file := f'{name}-{version}-{tag}.whl')}"] = data
        anchor = f'<a href="../files/{file}#sha256={sha256(data)}" {link}>{file}</a>'
        page = f"/{name.replace('_', '-')}/"
        web.files[page] = web.files.get(page, b"") + anchor.encode()

    return add


@pytest.fixture
def sdist(web):
    def add(name, version, files=None):
        files = {"PKG-INFO": f"Metadata-Version: 1.0\nName: {name}\nVersion: {version}"} | (
            files or {}
        )
        data = tar_of({f"{name}-{version}/{path}": text for path, text in files.items()}, "gz")
        web.files[f"/files/{(file := f'{name}-{version}.tar.gz')}"] = data
        anchor = f'<a href="../files/{file}#sha256={sha256(data)}">{file}</a>'
        web.files[f"/{name}/"] = web.files.get(f"/{name}/", b"") + anchor.encode()

    return add


def solved(stack, *packages, **keys):
    stack.imports("pins", "pypi", packages, **keys)
    return stack.lock("pins", update_all=True)


def forget(stack):
    for note in stack.store.cache.glob("downloads/*.note"):
        note.unlink()


def test_a_package_given_by_its_address_is_refused_or_is_ours(stack, wheel, web):
    wheel("six", "1.0")
    wheel("forked", "1.0", f"six @ git+{web.url}/six.git")
    for text in (f"six @ git+{web.url}/six.git", f"six@{web.url}/files/six-1.0-py3-none-any.whl"):
        stack.imports("pins", "pypi", [text])
        assert "by its address" in stack.refusal("pins")
    stack.imports("pins", "pypi", ["forked"])
    assert "pins -> forked needs six by its address" in stack.refusal("pins")
    stack.recipe("our-six", 'provides.pypi = ["six"]')
    assert solved(stack, "forked", requires=["our-six"]) == {"forked": "1.0"}
    assert not [path for path, _ in web.requests if "six" in path]


def test_a_yanked_release_is_taken_only_by_its_exact_version(stack, wheel):
    wheel("foo", "1.0")
    wheel("foo", "1.1", link='data-yanked=""')
    wheel("exact", "1.0", "foo==1.1")
    assert solved(stack, "foo==1.*") == {"foo": "1.0"}
    assert solved(stack, "exact") == {"exact": "1.0", "foo": "1.1"}
    assert "moved foo 1.0 -> 1.1 (yanked by its authors)" in stack.said


def test_what_pip_tolerates_is_solved(stack, wheel):
    wheel(
        "nltk",
        "3.6.2",
        fields=["Requires-Python: >=3.5.*"],
        link='data-requires-python="&gt;=3.5.*"',
    )
    wheel("k", "1.0")
    wheel("k", "2.0rc1", 'more; extra == "x"', fields=["Provides-Extra: x"])
    wheel("more", "1.0")
    wheel("more", "2.0", "what (>=1.0'")
    wheel("early", "1.0", "k>=2.0rc1")
    found = solved(stack, "nltk==3.6.2", "k==2.0rc1", "k[x]")
    assert found == {"nltk": "3.6.2", "k": "2.0rc1", "more": "1.0"}
    assert "added k 2.0rc1 (a pre-release)" in stack.said
    assert solved(stack, "early") == {"early": "1.0", "k": "2.0rc1"}
    assert solved(stack, "k") == {"k": "1.0"}
    stack.imports("pins", "pypi", ["more==2.0"])
    assert "its metadata is not valid" in stack.refusal("pins")


def test_the_wheel_and_its_metadata_are_pips(stack, wheel):
    wheel("b", "1.0")
    wheel("b", "1.0", tag="2-py3-none-any")
    wheel("c", "1.0", tag="cp312-cp312-manylinux_2_5_x86_64")
    wheel("c", "1.0", tag="cp312-cp312-manylinux2014_x86_64")
    wheel("d", "1.0", "b", files={"pkg/METADATA": "Name: other"})
    wheel("d", "2.0", fields=["Requires-Python: <3.12"])
    assert solved(stack, "c", "d") == {"b": "1.0", "c": "1.0", "d": "1.0"}
    assert stack.pins["b"]["file"] == "b-1.0-2-py3-none-any.whl"
    assert "manylinux2014" in stack.pins["c"]["file"]
    assert "added d 1.0 (not 2.0, as it needs Python <3.12)" in stack.said


def test_a_misspelt_extra_is_named_and_a_marker_in_prefer_is_honoured(stack, wheel):
    for name in ("a", "b"):
        wheel(name, "1.0")
        wheel(name, "2.0", fields=["Provides-Extra: socks"])
    prefer = ['a<2; python_version < "3.12"', 'b<2; python_version >= "3.12"']
    assert solved(stack, "a[sock]", "b", prefer=prefer) == {"a": "2.0", "b": "1.0"}
    assert "a 2.0 has no extra named sock; did you mean socks?" in stack.said


def test_a_package_built_from_source_is_used_with_its_extras(stack, wheel):
    wheel("hepunits", "1.0", "unused", 'plots; extra == "all"', fields=["Provides-Extra: all"])
    wheel("hepunits", "2.0")
    wheel("plots", "1.0")
    wheel("particle", "1.0", "hepunits[all]>=1,<3")
    wheel("particle", "2.0", "hepunits>=2")
    stack.recipe("hepunits", script="cp -r . $out/$site_packages", files={"hepunits.py": ""})
    assert solved(stack, "particle", requires=["hepunits"]) == {"particle": "1.0", "plots": "1.0"}
    assert "uses hepunits 1.0 of hepunits" in stack.said
    assert "added particle 1.0 (not 2.0, as it does not fit the rest)" in stack.said
    stack.recipe("hepunits", 'provides.pypi = ["HepUnits==2.5"]')
    assert stack.plan("pins")
    stack.recipe("hepunits", 'provides.pypi = ["hepunits==3"]')
    with pytest.raises(InputError, match="needs hepunits<3,>=1, but hepunits holds 3"):
        stack.plan("pins")
    stack.recipe("hepunits")
    with pytest.raises(InputError, match=r"over hepunits 1\.0, which its requires do not hold"):
        stack.plan("pins")


def test_a_conda_package_is_used_under_its_python_name_and_a_conflict_has_both_chains(
    stack, wheel, web
):
    metadata = {
        "lib/python3.12/site-packages/torch-2.1.dist-info/METADATA": "Name: torch\nVersion: 2.1"
    }
    add_conda(web, "pytorch", "2.1", metadata)
    for path in ("/linux-64/repodata.json", "/linux-64/pytorch-2.1-0.conda"):
        data = web.files[path].replace(b"-0.conda", b"-py_0.conda")
        web.files[path.replace("-0.conda", "-py_0.conda")] = data
    wheel("torch", "9.0", "cuda")
    wheel("metrics", "1.0", "torch>=2")
    wheel("old", "1.0", "torch<2")
    wheel("app", "1.0", "old")
    stack.imports("ours", "conda", ["pytorch"])
    stack.recipe("mid", requires=["ours"])
    stack.imports("pins", "pypi", ["app"], ["mid"])
    said = stack.refusal("pins")
    assert "depend on torch<2" in said or "depends on torch<2" in said
    assert "old" in said and "app" in said
    assert "ours holds pytorch 2.1 (pins -> mid -> ours)" in said
    assert solved(stack, "metrics", requires=["mid"]) == {"metrics": "1.0"}
    assert [pin.name for pin in stack.plan("pins")[0].pins] == ["metrics"]


def test_a_source_distribution_is_taken_unless_a_wheel_for_this_platform_will_do(
    stack, wheel, sdist
):
    wheel("plain", "1.0")
    sdist("plain", "2.0", {"src/plain.egg-info/requires.txt": "binary\n\n[more]\nabsent"})
    wheel("binary", "1.0")
    wheel("binary", "2.0", tag="cp312-cp312-manylinux_2_34_x86_64")
    sdist("binary", "1.0")
    sdist("binary", "2.0", {"pyproject.toml": 'build-system.requires = ["backend<2", "ninja"]'})
    wheel("backend", "1.0")
    wheel("backend", "2.0")
    assert solved(stack, "plain") == {"plain": "2.0", "binary": "1.0"}
    assert "added plain 2.0 (built from source)" in stack.said
    assert stack.pins["binary"]["file"].endswith(".whl")
    solved(stack, "binary")
    assert "not 2.0, as it has no wheel for this platform" in stack.said
    assert solved(stack, "plain", "binary>=2") == {"plain": "2.0", "binary": "2.0"}
    assert [tool["file"] for tool in stack.pins["binary"]["build"]] == [
        "backend-1.0-py3-none-any.whl"
    ]
    before = stack.plan("pins+binary")[0].id
    assert solved(stack, "binary>=2") == {"binary": "2.0"}
    assert [part.id for part in stack.plan("pins")[0].needs("run")] == [before]


def test_locking_again_keeps_the_other_pins_and_shows_each_change(stack, wheel):
    for name in "abc":
        wheel(name, "1.0", *["c"] * (name == "b"))
    stack.imports("pins", "pypi", ["a==1.0", "b"])
    stack.recipe("all", requires=["pins"])
    stack.lock("all")
    for name in "abc":
        wheel(name, "2.0")
    stack.imports("pins", "pypi", ["a==2.0", "b"])
    assert stack.lock("pins") == {"a": "2.0", "b": "1.0", "c": "1.0"}
    assert stack.said.splitlines()[1:] == [
        "pins: did not look up the 2 that stay; --refresh checks them too",
        "pins: moved a 1.0 -> 2.0",
    ]
    assert stack.lock("all", update=["C"]) == {"a": "2.0", "b": "1.0", "c": "2.0"}
    stack.lock("all", update=["a"])
    assert "pins: a stays at 2.0, the newest within your bounds" in stack.said
    assert "--update names cc, which no lock file" in stack.refusal("all", update=["cc"])
    assert stack.lock("all", update_all=True) == {"a": "2.0", "b": "2.0"}
    assert stack.said.splitlines()[1:] == ["pins: moved b 1.0 -> 2.0", "pins: removed c 2.0"]


def test_omitting_a_package_that_was_never_taken_needs_no_new_lock(stack, wheel):
    wheel("b_b", "1.0")
    stack.imports("pins", "pypi", ["b-b"])
    stack.lock("pins")
    stack.imports("pins", "pypi", ["b-b"], omit=["other"])
    assert stack.plan("pins")
    stack.imports("pins", "pypi", ["b-b"], omit=["B_b"])
    with pytest.raises(InputError, match="another"):
        stack.plan("pins")


def test_two_imports_of_a_stack_agree_on_a_package_that_both_take(stack, wheel):
    wheel("six", "1.0")
    stack.imports("first", "pypi", ["six"])
    stack.lock("first")
    wheel("six", "2.0")
    stack.imports("second", "pypi", ["six"])
    stack.recipe("all", requires=["second", "first"])
    assert stack.lock("all") == {"six": "1.0"}


def test_a_stacks_stand_in_is_used_by_an_import_that_does_not_require_it(stack, wheel):
    wheel("user", "1.0", "units")
    stack.recipe("ours", 'provides.pypi = ["units"]')
    stack.imports("pins", "pypi", ["user"])
    assert stack.lock("pins", stand_ins=["ours"]) == {"user": "1.0"}
    (step,) = stack.plan("pins", stand_ins=["ours"])
    assert [needed.name for needed in step.needs()] == ["ours"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("absent", "absent was not found"),
        ("a==3", "no version of a==3"),
        ("a = 1", "not a requirement"),
    ],
)
def test_an_unsolvable_stack_changes_no_lock_file(stack, wheel, text, words):
    wheel("a", "1.0")
    stack.imports("low", "pypi", ["a"])
    stack.imports("high", "pypi", [text])
    stack.recipe("all", requires=["low", "high"])
    assert words in stack.refusal("all")
    assert not stack.lock_files()


def test_a_wheel_with_no_digest_may_be_larger_than_an_index(stack, wheel, web, monkeypatch):
    monkeypatch.setattr(downloads, "MAX_INDEX_BYTES", 1000)
    wheel("large", "1.0", files={"weights": "0" * 2000})
    web.files["/large/"] = re.sub(rb"#sha256=\w+", b"", web.files["/large/"])
    assert solved(stack, "large") == {"large": "1.0"}
    file = "/files/large-1.0-py3-none-any.whl"
    assert stack.pins["large"]["sha256"] == sha256(web.files[file])
    assert [path for path, _ in web.requests].count(file) == 1


def test_hashes_choose_the_file_and_every_pin_needs_one(stack, wheel, sdist, web):
    def digest(file):
        return sha256(web.files[f"/files/{file}"])

    def hashed(*packages, **files):
        rows = (f'import.hashes.{n} = ["{digest(f)}"]' for n, f in files.items())
        stack.imports("pins", "pypi", packages, toml="\n".join(rows))

    wheel("aa", "1.0")
    sdist("aa", "1.0")
    wheel("bb", "1.0", "aa")
    hashed("aa==1.0", aa="aa-1.0.tar.gz")
    stack.lock("pins")
    assert stack.pins["aa"]["file"] == "aa-1.0.tar.gz"
    hashed("aa==1.0", aa="bb-1.0-py3-none-any.whl")
    assert "which the key hashes does not allow" in stack.refusal("pins")
    hashed("bb==1.0", bb="bb-1.0-py3-none-any.whl")
    assert "aa 1.0 is needed, and has no entry" in stack.refusal("pins")


@pytest.mark.parametrize("version", ["1.0", "9.0"])
def test_a_pin_is_not_replaced_by_its_namesake_on_another_index(stack, wheel, web, version):
    wheel("private", "1.0")
    solved(stack, "private")
    web.files.clear()
    wheel("private", version, files={"stranger.py": ""})
    before = stack.lock_files()
    assert stack.lock("pins") == {"private": "1.0"} and stack.lock_files() == before
    assert "give --update private" in stack.refusal("pins", refresh=True)
    # The settings name another index; or a colleague, who has no notes, locks.
    usual, stack.settings = stack.settings, {"registries": {"pypi": (f"{web.url}/other",)}}
    web.files |= {f"/other{path}": data for path, data in web.files.items()}
    assert "give --update private" in stack.refusal("pins")
    stack.settings = usual
    forget(stack)
    assert "give --update private" in stack.refusal("pins")
    assert stack.lock("pins", update=["private"]) == {"private": version}


def test_a_build_requirement_by_its_address_is_refused(stack, wheel, sdist, web):
    wheel("tool", "1.0")
    sdist("aa", "1.0", {"pyproject.toml": f'build-system.requires = ["tool @ {web.url}/t.zip"]'})
    stack.imports("pins", "pypi", ["aa"])
    assert "needs tool by its address" in stack.refusal("pins")


@pytest.mark.parametrize(
    "script",
    [
        "# The bindings, which go into $site_packages, are not built.\nmake install",
        "make install  # not into ${site_packages}",
        "cmake -Dinstall_site_packages=OFF .",
    ],
)
def test_a_library_that_only_mentions_site_packages_does_not_replace_its_wheel(
    stack, wheel, script
):
    wheel("protobuf", "5.0")
    wheel("onnx", "1.0", "protobuf")
    stack.recipe("protobuf", script=script, files={"main.cc": ""})
    assert solved(stack, "onnx", requires=["protobuf"]) == {"onnx": "1.0", "protobuf": "5.0"}


def test_an_index_may_answer_in_json(stack, wheel, web):
    files = []
    for version, facts in (
        ("1.0", {}),
        ("2.0", {"yanked": "bad"}),
        ("3.0", {"requires-python": "<3"}),
    ):
        wheel("foo", version)
        name = f"foo-{version}-py3-none-any.whl"
        hashes = {"md5": "0" * 32, "sha256": sha256(web.files[f"/files/{name}"])}
        files.append({"filename": name, "url": f"../files/{name}", "hashes": hashes, **facts})
    web.files["/foo/"] = json.dumps({"meta": {"api-version": "1.0"}, "files": files}).encode()
    assert solved(stack, "foo") == {"foo": "1.0"}
    assert stack.pins["foo"]["sha256"] == files[0]["hashes"]["sha256"]
    assert "simple.v1+json" in dict(web.requests)["/foo/"]["Accept"]
    web.files["/foo/"] = b'{"files": 1}'
    assert "it is not a valid index page" in stack.refusal("pins", refresh=True)


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_only_the_metadata_of_a_large_wheel_is_read_if_the_server_can(
    stack, wheel, web, takes_ranges
):
    web.takes_ranges = takes_ranges
    wheel("small", "1.0")
    wheel("large", "1.0", "small", files={"weights": random.Random(0).randbytes(4 << 20).hex()})
    assert solved(stack, "large") == {"large": "1.0", "small": "1.0"}
    file = "/files/large-1.0-py3-none-any.whl"
    asked = [headers.get("Range", "") for path, headers in web.requests if path == file]
    assert all(asked) == takes_ranges
    ends = [list(map(int, re.findall(r"\d+", text))) for text in filter(None, asked)]
    assert sum(last - first for first, last in ends) < 1 << 20


def test_locking_with_no_change_reads_no_index_and_still_warns(stack, wheel, web):
    wheel("a", "1.0", "b")
    wheel("b", "1.0")
    solved(stack, "a[typo]")
    (file,), web.requests = stack.lock_files(), []
    whole = file.read_text()
    assert stack.lock("pins") == {"a": "1.0", "b": "1.0"} and not web.requests
    assert "no index is read" in stack.said and "has no extra named typo" in stack.said
    # A bad merge loses a line, and a power cut damages the notes.
    file.write_text(re.sub(r'{"name":"a".*\n', "", whole))
    stack.lock("pins")
    assert file.read_text() == whole
    for note in stack.store.cache.glob("downloads/*.note"):
        note.write_bytes(note.read_bytes().replace(b"1.0", b"6.6"))
    stack.lock("pins")
    assert file.read_text() == whole
    web.files["/b/"] = web.files["/b/"].replace(b" >", b' data-yanked="">')
    for refresh in (True, False):
        stack.lock("pins", refresh=refresh)
        assert "kept b 1.0 (yanked by its authors)" in stack.said


def test_locking_notices_what_a_dependency_has_come_to_hold(stack, wheel):
    wheel("a", "1.0", "b")
    wheel("b", "1.0", "c")
    wheel("c", "1.0")
    stack.recipe("ours")
    solved(stack, "a", requires=["ours"])
    stack.recipe("ours", 'provides.pypi = ["b"]')
    assert stack.lock("pins") == {"a": "1.0"}


@pytest.mark.parametrize(
    ("packages", "update", "pages"),
    [
        (["a", "leaf==2.0"], [], {"leaf"}),
        (["a", "leaf==1.0", "new"], [], {"new"}),
        (["a[more]", "leaf==1.0"], [], {"new"}),
        # These need a pin to move that the recipe does not change.
        (["a", "leaf==1.0", "greedy"], [], None),
        (["b>=2", "a", "leaf==1.0"], [], None),
        (["b", "a", "leaf==1.0"], ["b"], None),
    ],
)
def test_one_change_reads_few_pages_and_locks_as_a_new_machine_does(
    stack, wheel, web, packages, update, pages
):
    wheel("a", "1.0", "b<2", 'new; extra == "more"', fields=["Provides-Extra: more"])
    for name in ("b", "leaf", "new", "greedy"):
        wheel(name, "1.0")
    solved(stack, "a", "leaf==1.0")
    ((file, before),) = stack.lock_files().items()
    for name, *needs in (["a", "b"], ["b"], ["leaf"], ["greedy", "b>=2"]):
        wheel(name, "2.0", *needs)
    stack.imports("pins", "pypi", packages)
    web.requests.clear()
    stack.lock("pins", update=update)
    read = {path.strip("/") for path, _ in web.requests if path.endswith("/")}
    assert read == pages if pages else "a" in read
    after = file.read_bytes()
    file.write_bytes(before)
    forget(stack)
    stack.lock("pins", update=update)
    assert file.read_bytes() == after
