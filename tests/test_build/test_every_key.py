"""Whichever key of a recipe changes, a used store and a fresh one then build the same bytes.

Each key of the recipe's schema is changed in a package, in its dependency and in its tool. The
package writes down all that its build can see, so any difference in that reaches its digest.
"""

import random
import re
import subprocess

import pytest
import tomlkit

from derivations.file_tree import content_digest
from derivations.sources.hash_local_files import read_directory
from store import api
from store.base.disk import remove_tree
from tests.support.driver import Driver, output_of, write_files
from tests.support.servers import WebServer, serving
from tests.test_build import key_changes
from tests.test_build.key_changes import change_of
from tests.test_imports.registries import add_conda, add_wheel, sha256

PLACES = ("app", "lib", "tool")
# It has a program and a header, so it offers its requirements' headers to what it builds.
INSTALL = """
own=$out/share/@name@; mkdir -p $own $out/bin $out/include
echo data >$own/data; echo $out >$own/prefix; ln -s $own/data $own/absolute
printf '#!/bin/sh\\n' >$out/bin/@name@; chmod +x $out/bin/@name@; touch $out/include/@name@.h
find . -printf '%p %y %s\\n' | sort >$own/sources
"""
# The number of jobs and how they are shared are the only things that a build must not record.
RECORD = """
{
    env | grep -Ev '^(MAKEFLAGS|CMAKE_BUILD_PARALLEL_LEVEL)='
    find /usr/{bin,include,share/{app,lib,tool}*} /store/{bin,generated,pkg/{lib,tool}*} \\
        -printf '%p %y %m %s %l\\n' | sort || true
    find /usr/share/{lib,tool}* /store/{bin,generated} -type f | sort | xargs sha256sum || true
} 2>&1 | tr / : >$own/seen
"""
PROGRAM = "mkdir $out/bin; touch $out/bin/@name@"
HEADER = "mkdir $out/include; touch $out/include/@name@.h"
RECIPES = {
    "app": {"requires": ["lib"], "build-requires": ["helper", "tool"]},
    "lib": {},
    "tool": {"requires": ["inner"]},
}
# A plain program hides the headers of what it requires, until another tool brings them in.
FIXED_RECIPES = {
    "helper": {"requires": ["hidden"], "build.script": PROGRAM},
    "hidden": {"build.script": HEADER},
    "inner": {"requires": ["innermost"], "build.script": PROGRAM},
    "innermost": {"build.script": HEADER},
    "gpu-library": {"gpu.targets": ["gfx942"], "build.script": HEADER},
    # The real model takes gigabytes, and what a check runs on cannot reach built bytes.
    "model-gpu": {
        "gpu.targets": ["gfx942"],
        "build.script": "mkdir $out/bin; ln -s /usr/bin/true $out/bin/model-gpu",
        "seal.keep-links": ["bin/model-gpu"],
    },
}


def schema_keys():
    """Return each key of `store schema`, dotted, in its documented spelling."""
    schema = api.schema()

    def keys(table, above):
        for name, value in table["properties"].items():
            forms = [value, value.get("items", {}), *value.get("anyOf", ())]
            inner = next((form["$ref"] for form in forms if "$ref" in form), "")
            if inner and "_" not in name:
                yield from keys(schema["$defs"][inner.rpartition("/")[2]], f"{above}{name}.")
            elif "_" not in name:
                yield above + name

    return list(keys(schema, ""))


def test_every_key_of_the_schema_has_a_change():
    assert [key for key in schema_keys() if not change_of(key)] == []
    assert set(key_changes.CHANGES) <= set(schema_keys())


class Bench:
    """The recipes, the servers of their sources, and stores to build them in."""

    def __init__(self, directory, web, cache):
        self.directory, self.web, self.cache = directory, web, cache
        self.recipes = directory / "recipes"
        self.values = {"web": web.url, "git": str(directory / "git")}
        self._serve()
        self._commit()
        system = {"script": 'echo "${args[@]}" >args; bash /build/src/install.sh', "test": "true"}
        shared = {"templates/common.toml": 'environment.OF_TEMPLATE = "1"'}
        write_files(self.recipes, shared | {"systems/plain.toml": tomlkit.dumps(system)})
        for name, keys in FIXED_RECIPES.items():
            self.write(name, keys)

    def _serve(self):
        for path in ("/a.tar.gz", "/moved/a.tar.gz", "/pool/a.tar.gz", "/files/a.tar.gz"):
            self.web.files[path] = key_changes.ARCHIVE
        self.web.files["/b.tar.gz"] = key_changes.OTHER_ARCHIVE
        self.web.files["/a/"] = b'<a href="../files/a.tar.gz">a.tar.gz</a>'
        for name in PLACES:
            add_conda(self.web, f"{name}-one", "1", {f"share/{name}-one": "1"}, [f"{name}-two"])
            for version in "12":
                add_conda(self.web, f"{name}-two", version, {f"lib/lib{name}two.a": version})
            add_wheel(self.web, f"{name}one", "1", {f"{name}one.txt": "1"})

    def _commit(self):
        git = ["git", "-C", self.values["git"], "-c", "user.name=A", "-c", "user.email=a@b.c"]
        for name in ("first-commit", "second-commit"):
            write_files(self.values["git"], {name: name})
            for words in (["init"], ["add", "."], ["commit", "-m", name]):
                output_of(*git, *words)
            self.values[name] = output_of(*git, "rev-parse", "HEAD")

    def write_all(self, place, changed):
        """Write the three recipes, and give that of `place` the keys in `changed`."""
        names = {name: name for name in PLACES}
        names[place] = changed.get("name", place).replace("@name@", place)
        for name, keys in RECIPES.items():
            script = INSTALL + (RECORD if name == "app" else "")
            keys = {"source.path": "src", "build.script": script} | keys
            for key in keys.keys() & {"requires", "build-requires"}:
                keys[key] = [names.get(needed, needed) for needed in keys[key]]
            for key, value in changed.items() if name == place else ():
                keys[key] = keys[key] + value if isinstance(keys.get(key), list) else value
            self.write(name, keys | {"name": names[name]}, script)
        return [names["app"], names[place]]

    def write(self, name, keys, script=""):
        keys = {"name": name, "version": "1"} | keys
        remove_tree(str(home := self.recipes / keys["name"]))
        script = script.replace("@name@", name)
        files = {"build.sh": script, "check.sh": "true", "other-src/other": ""}
        files |= {"src/install.sh": script, "src/spare": "", "src/sub/file": ""}
        write_files(home, files | {"fix.patch": "--- a/new\n+++ b/new\n@@ -0,0 +1 @@\n+new\n"})
        (home / "src/link").symlink_to("install.sh")
        values = self.values | {"name": name, "script": script}
        values["content"] = content_digest(read_directory(str(home / "src")).tree)
        values["wheel-sha256"] = sha256(
            self.web.files.get(f"/files/{name}one-1-py3-none-any.whl", b"")
        )
        (home / "recipe.toml").write_text(tomlkit.dumps(filled(nested(keys), values)))

    def realise(self, root, names):
        """Return the id and the content digest of each of `names`."""
        registries = dict.fromkeys(("conda", "debian", "pypi"), (self.web.url,))
        driver = Driver(root, self.cache, self.directory)
        with driver.context(registries=registries, indexes={"lab": self.web.url}) as context:
            for recipe in self.recipes.glob("*/recipe.toml"):
                if recipe.parent.name in names and "[import" in recipe.read_text():
                    api.lock(context, api.Request([recipe.parent.name]))
            paths = api.realise(context, api.Request(names))
            return [(path.path, path.manifest.content) for path in paths]


def nested(keys):
    """Turn dotted keys into tables. A key whose value is None is left out."""
    recipe = {}
    for key, value in keys.items():
        *parents, last = key.split(".")
        table = recipe
        for parent in parents if value is not None else ():
            is_list = parent in ("source", "case")
            table = table.setdefault(parent, [{}])[0] if is_list else table.setdefault(parent, {})
        if value is not None:
            table[last] = value
    return recipe


def filled(value, values):
    if isinstance(value, dict):
        return {filled(key, values): filled(item, values) for key, item in value.items()}
    if isinstance(value, list):
        return [filled(item, values) for item in value]
    return (
        re.sub("@([a-z0-9-]+)@", lambda m: values[m[1]], value) if isinstance(value, str) else value
    )


@pytest.fixture(scope="module")
def bench(shared_root, shared_cache, tmp_path_factory):
    """`seed` holds only what no test changes, and no view, index or pool."""
    directory = tmp_path_factory.mktemp("every-key")
    with serving(WebServer()) as web:
        made = Bench(directory, web, shared_cache)
        with Driver(shared_root, shared_cache, directory).context() as context:
            tops = api.realise(context, api.Request(["shell", *FIXED_RECIPES]))
            paths = [path.path for path in context.store.closure(tops)]
        for name in ("seed", "used"):
            (directory / name).mkdir()
            copy = ["cp", "-al", "--parents", *paths, directory / name]
            subprocess.run(copy, cwd=shared_root, check=True)
        yield made
    remove_tree(str(directory))


def cases():
    """The gate runs each key that has gone wrong before, and a seeded sample of the others."""
    every = [(key, place) for key in schema_keys() for place in PLACES]
    quick = {("requires", "tool"), ("toolchain.compilers", "tool")}
    quick.update(random.Random(0).sample(every, 6))
    return [pytest.param(*case, marks=() if case in quick else pytest.mark.large) for case in every]


@pytest.mark.parametrize("key, place", cases())
def test_a_used_store_builds_what_a_fresh_one_does(bench, key, place):
    change = change_of(key)
    used, fresh = bench.directory / "used", bench.directory / "fresh"
    bench.realise(used, bench.write_all(place, change.given))
    names = bench.write_all(place, change.given | change.along | {key: change.value})
    remove_tree(str(fresh))
    subprocess.run(["cp", "-al", bench.directory / "seed", fresh], check=True)
    assert bench.realise(used, names) == bench.realise(fresh, names)
