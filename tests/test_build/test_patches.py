"""Every hunk of every patch is applied in its place, or the build fails."""

import codecs
import os
import random
import re
import shutil
import subprocess

import pytest

from derivations.errors import InputError
from store.base.templates import template_path
from store.build.patch_checks import checked_patch
from tests.support.driver import write_files


def function(name, value):
    body = f"    int a = 1;\n\n    a += 2;\n    return {value};\n    /* end */\n\n}}\n"
    return f"int {name}(void)\n{{\n{body}"


OLD = {"a.c": "".join(function(name, "a") for name in "fghij"), "gone": "x\n", "tail": "1\n2"}
NEW = {"a.c": OLD["a.c"].replace(function("g", "a"), function("g", "0")), "tail": "1\n3"}
NEW["a.c"] = NEW["a.c"].replace("int j(void)\n{\n", "int j(void)\n{\n    first();\n    then();\n")
NEW["sub/new"] = "- one\n-- two\n"
ENV = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "TZ": "UTC"}
# The very command that a build runs.
with open(template_path("build", "build.sh")) as script:
    PATCH = re.search(r"(patch -p1 .*) <", script.read())[1].split()


def run(command, folder, data=b""):
    env = ENV | {"GIT_CEILING_DIRECTORIES": str(folder.parent)}
    return subprocess.run(command, cwd=folder, input=data, capture_output=True, env=env)


def encoded(files):
    return {name: text.encode() for name, text in files.items()}


@pytest.fixture(scope="module")
def patches(tmp_path_factory):
    folder = tmp_path_factory.mktemp("diffs")
    write_files(folder / "a", encoded(OLD))
    write_files(folder / "b", encoded(NEW))
    made = {flag: run(["diff", f"-rN{flag}", "a", "b"], folder).stdout for flag in "uc"}
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", "--git-dir=.git"]
    run(["git", "init"], folder)
    for tree in "ab":
        run([*git, f"--work-tree={tree}", "add", "--all"], folder)
        run([*git, f"--work-tree={tree}", "commit", "-m", "Fix\n\n- this\n+ that"], folder)
    made["git"] = run([*git, "diff", "HEAD^", "HEAD"], folder).stdout
    made["mail"] = run([*git, "format-patch", "--stdout", "-1"], folder).stdout
    return made


@pytest.fixture
def apply(tmp_path):
    def tree_after(data, command=PATCH, files=OLD):
        """None if the patch is refused."""
        shutil.rmtree(folder := tmp_path / "tree", ignore_errors=True)
        write_files(folder, encoded(files))
        try:
            data = checked_patch(data, "p") if command is PATCH else data
        except InputError as error:
            assert re.match(r"p:\d+: ", error.message)
            return None
        if run(command, folder, data).returncode:
            return None
        found = (path for path in folder.rglob("*") if path.is_file())
        return {str(path.relative_to(folder)): path.read_text("latin-1") for path in found}

    return tree_after


@pytest.mark.parametrize("kind", ["u", "c", "git", "mail"])
def test_each_usual_form_applies(patches, apply, kind):
    assert apply(patches[kind]) == NEW
    assert apply(codecs.BOM_UTF8 + patches[kind]) == NEW
    assert apply(re.sub(rb"(?m)^ +$", b"", patches[kind])) == NEW


def mangled(data, chance):
    lines = data.splitlines(keepends=True)
    at = chance.randrange(len(lines))
    line, hunks = lines[at], [n for n, line in enumerate(lines) if line.startswith(b"@@")]
    match chance.randrange(7):
        case 0:
            del lines[at]
        case 1:
            lines.insert(at, chance.choice([b"\n", b"text\n", b" more\n", b"+more\n", line]))
        case 2:
            lines[at] = line[1:]
        case 3:
            lines[at] = chance.choice([b" ", b"-", b"+", b"X"]) + line[chance.randrange(2) :]
        case 4:
            lines[at] = line.replace(b"\n", chance.choice([b"\r\n", b" \n", b"x\n"]))
        case 5:
            lines[at:] = [line[: chance.randrange(len(line) + 1)]]
        case 6:
            line = lines[at := chance.choice(hunks)]
            number = chance.choice(list(re.finditer(rb"\d+", line)))
            other = b"%d" % abs(int(number[0]) + chance.choice([-1, 1]))
            lines[at] = line[: number.start()] + other + line[number.end() :]
    return b"".join(lines)


@pytest.mark.parametrize("kind", ["u", "git", "mail"])
def test_a_mangled_patch_gives_what_git_gives_or_an_error(patches, apply, kind):
    chance, applied = random.Random(17), 0
    for _ in range(int(os.environ.get("ROUNDS", 100))):
        data = mangled(patches[kind], chance)
        # git refuses, or skips part of, some patches that can still be applied whole.
        if (ours := apply(data)) not in (None, NEW):
            assert ours == apply(data, ["git", "apply"]), data.decode()
        applied += ours is not None
    assert applied > 10


HEAD = "--- a/text\n+++ b/text\n"
HUNK = "@@ -1 +1 @@\n-old\n+new\n"


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("", 1),
        ("Only words.\n", 1),
        (f"{HEAD}{HUNK}\n@@ -9 +9 @@\n-a\n+b\n", 7),
        (f"{HEAD}{HUNK}+newer\n", 6),
        (f"{HEAD}{HUNK} context\n-more\n", 7),
        (f"{HEAD}@@ -1,2 +1,2 @@\n-old\n+new\n{HEAD}{HUNK}{HEAD}", 12),
        (f"{HEAD}{HUNK}Binary files a/x and b/x differ\n", 6),
        ("diff --git a/x b/x\nnew file mode 100644\nindex 0000000..587be6b\n", 3),
        (f"{HEAD}{HUNK}".rstrip(), 5),
    ],
)
def test_a_part_that_would_be_skipped_is_named_by_its_line(text, line):
    with pytest.raises(InputError, match=f"^fix.patch:{line}: "):
        checked_patch(text.encode(), "fix.patch")


def test_a_quoted_diff_is_not_applied_and_two_names_mean_the_new_one(apply):
    quoted = "".join(f"  {line}\n" for line in f"{HEAD}{HUNK}".splitlines())
    data = f"Unlike this:\n{quoted}--- a/text\n+++ b/second\n{HUNK}".encode()
    files = {"text": "old\n", "second": "old\n"}
    assert apply(data, files=files) == files | {"second": "new\n"}


def test_a_hidden_patch_with_a_byte_order_mark_is_applied(store):
    text = "\ufeffdiff --git a/text b/moved\nrename from text\nrename to moved\n"
    folder = store.recipe("dot", "cp * $out", files={"text": ""}, toml='patches = [".fix.patch"]')
    write_files(folder, {".fix.patch": text})
    assert (store.realise("dot") / "moved").exists()
    write_files(folder, {".fix.patch": ""})
    assert f"{folder}/.fix.patch:1: " in store("realise", "dot", code=2).stderr


def test_changed_context_fails_the_build_and_its_resumption(store, patches):
    files = OLD | {"a.c": OLD["a.c"].replace("int g(void)\n{\n    int a = 1", "int g(void)\n{\n")}
    files["a.c"] = files["a.c"].replace("int a = 1", "int a = 5")
    folder = store.recipe("fuzzy", "cp a.c $out", files=encoded(files), toml='patches = ["p"]')
    write_files(folder, {"p": patches["u"]})
    said = store("realise", "fuzzy", code=1).stderr
    assert "Hunk #1 FAILED at 12" in said and "the patch p does not apply" in said
    assert "not applied whole: p" in store("realise", "fuzzy", "--resume", code=1).stderr
