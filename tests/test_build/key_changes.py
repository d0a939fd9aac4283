"""For each key of a recipe, a value to change it to, and what else the recipe needs to have it."""

import hashlib
from typing import NamedTuple

from tests.support.archives import tar_of

ARCHIVE = tar_of({"top/from-archive": "1"}, "gz")
OTHER_ARCHIVE = tar_of({"top/from-archive": "2"}, "gz")
SHA256, OTHER_SHA256 = (hashlib.sha256(data).hexdigest() for data in (ARCHIVE, OTHER_ARCHIVE))


class Change(NamedTuple):
    """Keys are dotted. `@NAME@` in a value is filled in by the test."""

    value: object
    # Keys that the recipe has both before and after the change.
    given: dict = {}
    # Keys that must change with it.
    along: dict = {}


DOWNLOAD = {"source.path": None, "source.url": "@web@/a.tar.gz", "source.sha256": SHA256}
COMMIT = {"source.path": None, "source.git": "@git@", "source.commit": "@first-commit@"}
SYSTEM = {"build.script": None, "build.system": "plain"}
CONDA = {"import.registry": "conda", "import.packages": ["@name@-one"]}
WHEEL = {"import.registry": "pypi", "import.packages": ["@name@one"]}
CHECK = {"check.script": "true"}
COMPILER = {"toolchain.compilers": ["bin/@name@"]}
VARIANT = {"backend.name": "cuda", "backend.targets": ["sm_90"]}
CASE = {"case.when": {"platform": "el8_*"}}

CHANGES = {
    "name": Change("@name@-renamed"),
    "version": Change("2"),
    "versions": Change({"1": {"environment": {"OF_VERSION": "1"}}}),
    "template": Change("common"),
    "description": Change("Other words"),
    "homepage": Change("https://example.org"),
    "upstream": Change("https://example.org/repository"),
    "license": Change("MIT"),
    "not-run": Change("on a GPU"),
    "group": Change("cms"),
    "platform": Change("el8_amd64_gcc13"),
    "pythons": Change(["3.12"]),
    "family": Change("kin"),
    "family-version": Change("2", {"family": "kin"}),
    "bare": Change(True, {"build-requires": ["shell"]}),
    "requires": Change(["hidden"]),
    "build-requires": Change(["hidden"]),
    "provides": Change({"conda": ["something"]}),
    "decides": Change(["@name@-one"], CONDA),
    "options": Change({"size": 2}),
    "patches": Change(["fix.patch"]),
    "links": Change({"share/@name@/alias": "share/@name@/data"}),
    "environment": Change({"SHOWN": "$prefix/share", "SHOWN_PATH": ["$prefix/@name@"]}),
    "source.path": Change("other-src"),
    "source.url": Change("@web@/moved/a.tar.gz", DOWNLOAD),
    "source.mirrors": Change(["@web@/moved/a.tar.gz"], DOWNLOAD),
    "source.sha256": Change(OTHER_SHA256, DOWNLOAD, {"source.url": "@web@/b.tar.gz"}),
    "source.debian": Change("pool/a.tar.gz", DOWNLOAD, {"source.url": None}),
    "source.pypi": Change("a/a.tar.gz", DOWNLOAD, {"source.url": None}),
    "source.index": Change("lab", DOWNLOAD | {"source.url": None, "source.pypi": "a/a.tar.gz"}),
    "source.git": Change("@git@/.git", COMMIT),
    "source.commit": Change("@second-commit@", COMMIT),
    "source.content": Change("@content@"),
    "source.into": Change("below"),
    "source.unpack": Change(False, DOWNLOAD),
    "source.resolve-links": Change(True),
    "source.exclude": Change(["spare"]),
    "source.when": Change({"platform": "deb13_*"}),
    "import.registry": Change("pypi", CONDA, {"import.packages": ["@name@one"]}),
    "import.packages": Change(["@name@-one", "@name@-two"], CONDA),
    "import.omit": Change(["@name@-two"], CONDA),
    "import.prefer": Change(["@name@-two 1"], CONDA),
    "import.virtual": Change(["__cuda=12.9"], CONDA),
    "import.channels": Change(["conda-forge"], CONDA),
    "import.hashes": Change({"@name@one": ["@wheel-sha256@"]}, WHEEL),
    "build.script": Change("@script@ # reworded"),
    "build.file": Change("build.sh", {}, {"build.script": None}),
    "build.system": Change("plain", {}, {"build.script": None}),
    "build.args": Change(["one"], SYSTEM),
    "build.directory": Change("sub", SYSTEM),
    "build.before": Change("touch before", SYSTEM),
    "build.after": Change("touch $out/share/@name@/after", SYSTEM),
    "build.test": Change(True, SYSTEM),
    "build.test-args": Change(["one"], SYSTEM | {"build.test": True}),
    "build.environment": Change({"OF_BUILD": "1"}),
    "build.native": Change(True),
    "build.cpu-targets": Change(True),
    "build.memory-per-job": Change("10M"),
    "build.disk": Change("10M"),
    "build.time-limit": Change("1h"),
    "build.silence-limit": Change("1h"),
    "build.jobserver": Change(False),
    "build.cpu-time": Change("1s"),
    "seal.remove": Change(["share/@name@/sources"]),
    "seal.append": Change({"share/@name@/prefix": "more"}),
    "seal.keep-links": Change(["share/@name@/absolute"]),
    "seal.keep-prefixes": Change(["share/@name@/prefix"]),
    "seal.host-libraries": Change(["libX11.so.*"]),
    "seal.host-paths": Change(["share/@name@"]),
    "check.script": Change("true"),
    "check.file": Change("check.sh"),
    "check.files": Change(["check.sh"], CHECK),
    "check.requires": Change(["hidden"], CHECK),
    "check.outputs": Change(["share/@name@/data"]),
    "check.model-gpu": Change("gfx942", CHECK),
    "check.ignore-requirements": Change(["numpy"]),
    "toolchain.compilers": Change(["bin/@name@"]),
    "toolchain.runtime": Change(["hidden"], COMPILER),
    "toolchain.environment": Change({"CC": "@name@"}),
    "toolchain.language": Change("cxx", COMPILER),
    "toolchain.reads-jobs": Change(True, COMPILER),
    "toolchain.reads-crates": Change(True),
    "backend.name": Change("cpu"),
    "backend.variant-of": Change("common-name", VARIANT),
    "backend.targets": Change(["sm_80"], VARIANT),
    "backend.driver": Change(580, VARIANT),
    "gpu.targets": Change(["gfx942"]),
    "gpu.backend": Change("rocm", {"options": {"targets": ["gfx942"]}}),
    "gpu.optional": Change(["gpu-library"], {"requires": ["gpu-library"]}),
    "gpu.slim": Change(True, CONDA | {"build.script": None, "source.path": None}),
    "gpu.driver": Change(580),
    "run.environment": Change({"OF_RUN": "1"}),
    "run.fixed": Change(["OF_RUN"], {"run.environment": {"OF_RUN": "1"}}),
    "run.caches": Change(["KERNELS"]),
    "run.requires": Change(["hidden"]),
    "run.scram.libs": Change(["one"]),
    "run.scram.include": Change(["include"]),
    "run.scram.flags": Change({"CPPDEFINES": "ONE"}),
    "case.when": Change({"platform": "deb13_*"}, CASE | {"case.requires": ["hidden"]}),
}


def change_of(key):
    """Return the change of `key`, or None. A key of a case changes as it does outside one."""
    if key in CHANGES or not key.startswith("case."):
        return CHANGES.get(key)
    if not (plain := CHANGES.get(key.removeprefix("case."))):
        return None

    def in_case(keys):
        return {f"case.{name}": value for name, value in keys.items() if name.startswith("source.")}

    if not key.startswith("case.source."):
        return Change(plain.value, plain.given | CASE, plain.along)
    given = CASE | {"case.source.path": "src"} | in_case(plain.given)
    return Change(plain.value, given, in_case(plain.along))
