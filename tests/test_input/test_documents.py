"""Recipes, lock files and settings as people save them, and as they get them wrong."""

import random
import sys

import pytest

from derivations.errors import InputError
from tests.support.driver import REPOSITORY, output_of

KINDS = ["recipe", "lock", "settings"]
SAVED = {
    "mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16, high byte first": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "mixed ends": lambda text: text.replace("\n", "\r\n", 2),
    "no last line end": str.rstrip,
    "tabs": lambda text: text.replace(" = ", "\t=\t").replace('":', '":\t'),
    "upper-case checksum": lambda text: text.replace("ab" * 32, "AB" * 32),
    "underscores": lambda text: text.replace("d-req", "d_req").replace("l-from", "l_from"),
}


@pytest.mark.parametrize("way", SAVED)
def test_however_it_is_saved_it_means_the_same(documents, way):
    saved = {kind: SAVED[way](text) for kind, text in documents.clean.items()}
    changed = [kind for kind in KINDS if saved[kind] != documents.clean[kind]]
    assert len(changed) >= 2
    for kind in changed:
        assert documents.read(kind) == documents.read(kind, saved[kind]), kind


@pytest.mark.parametrize(
    ("kind", "old", "new", "line", "cure"),
    [
        ("recipe", '"1.10"', "1.10", 2, "in quotes"),
        ("recipe", '"1.10"', "2026-01-31", 2, "in quotes"),
        ("recipe", '"1.10"', "\u201c1.10\u201d", 2, "left double quotation mark"),
        ("recipe", "bare = ", "bare =\xa0", 4, "no-break space"),
        ("recipe", "bare = ", "\u200bbare = ", 4, "zero width space"),
        ("recipe", "bare = ", "bare: ", 4, "no colon"),
        ("recipe", "true", "True", 4, "lower case"),
        ("recipe", "true", '"true"', 4, "without quotes"),
        ("recipe", "bare", "Bare", 4, "did you mean bare"),
        ("recipe", "bare", "bare = false\nbare", 5, "once"),
        ("recipe", "bare", "<<<<<<< HEAD\nbare", 4, "merge"),
        ("recipe", "bare", "// why\nbare", 4, "starts with #"),
        ("recipe", "name", "```toml\nname", 1, "Markdown"),
        ("recipe", "[]", '["gcc >=13"]', 5, "NAME@VERSION"),
        ("recipe", "[]", '["gcc, make"]', 5, "one NAME"),
        ("recipe", "level = 3", "level = 1.5", 7, "in quotes"),
        ("recipe", 'registry = "conda"\n', "", 10, "add that key"),
        ("recipe", '"cd', '"sha256:cd', 20, "64 hex digits"),
        ("recipe", '"cd', '" cd', 20, "64 hex digits"),
        ("recipe", 'b.txt"', 'b.txt"\nbuild-requires = []', 20, "above the first [table]"),
        ("recipe", "[build]", "[[build]]", 22, "one bracket"),
        ("recipe", '"2G"', '"2 gigs"', 23, "such as 500M"),
        ("recipe", '"4G"', '"4"', 30, "such as 500M"),
        ("recipe", "make install", r"sed 's/\./_/'", 26, "between ''' marks"),
        ("recipe", '"2.0".build', "2.0.build", 29, '[versions."2.0"]'),
        ("recipe", '"2.0".build]', '"2.0"]\nversion = "3"\n[versions."2.0".build]', 29, "remove"),
        ("recipe", '"4G"', '["4G"', 30, "quotes"),
        ("lock", "20}", "20},", 6, "store lock app"),
        ("lock", '{"name":"two"', '=======\n{"name":"two"', 5, "store lock app"),
        ("lock", '"size":20', '"size":"20"', 5, "store lock app"),
        ("lock", '"size":20', '"bytes":20', 5, "store lock app"),
        ("lock", '"name":"two"', '"name":"twö"', 5, "store lock app"),
        ("lock", '"name":"two"', '"name":"one"', 4, "store lock app"),
        ("lock", '"noarch/two', '"../two', 5, "store lock app"),
        ("lock", '"conda"', '"Conda"', 2, "store lock app"),
        ("lock", '"format":1', '"format":0', 1, "store lock app"),
        ("lock", "\n]}\n", "", 5, "store lock app"),
        ("settings", "8", '"8"', 3, "without quotes"),
        ("settings", "jobs", "job", 3, "did you mean jobs"),
        ("settings", '"20G"', '""', 4, "such as 500M"),
        ("settings", '["https://example.org/cache"]', '"/cache"', 5, "write a list"),
        ("settings", "jobs = 8", 'weakened = ["network"]', 3, "--weaken"),
        ("settings", "störe", r"a\u0000b", 2, "without a NUL"),
        ("settings", "conda =", "jobs =", 7, "one of conda, crates, debian, pypi"),
    ],
)
def test_a_slip_gets_the_file_the_line_and_the_cure(documents, kind, old, new, line, cure):
    assert old in documents.clean[kind]
    with pytest.raises(InputError) as caught:
        documents.read(kind, documents.clean[kind].replace(old, new, 1))
    assert caught.value.message.startswith(f"{documents.files[kind]}:{line}: ")
    assert cure in caught.value.hint


@pytest.mark.parametrize("kind", ["recipe", "settings"])
def test_another_encoding_is_not_guessed_at(documents, kind):
    with pytest.raises(InputError, match=r"toml:\d: not UTF-8"):
        documents.read(kind, documents.clean[kind].encode("latin-1"))


def test_paths_in_the_settings_start_from_their_folder_or_from_home(documents, monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    monkeypatch.setenv("STORE_CACHE", "~/downloads")
    settings = documents.read("settings", 'certificates = "ca.pem"\ndebian-keyring = "~/keys"')
    assert settings.certificates == f"{documents.folder}/ca.pem"
    assert settings.debian_keyring == "/home/someone/keys"
    assert settings.cache == "/home/someone/downloads"


def test_the_settings_name_the_same_folder_in_an_ascii_locale(documents):
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "STORE_SETTINGS": str(documents.files["settings"])}
    code = "import os, store.settings as s; os.mkdir(s.load_settings().root)"
    output_of(sys.executable, "-c", code, env=env, cwd=REPOSITORY)
    assert (documents.folder / "störe").is_dir()


@pytest.mark.parametrize("kind", KINDS)
def test_a_mangled_file_is_read_or_refused_by_name_and_never_crashes(documents, kind):
    chance, refused = random.Random(1), 0
    words = [
        *"\"'[]{}.,=\\\n\0#é`$",
        "[[",
        '""',
        "1",
        "-1",
        "1.5",
        "true",
        "[]",
        "{}",
        "[{}]",
        "null",
    ]
    words += ["template", "versions", "source", "check", "when", "links", "options", "patches"]
    for _ in range(400):
        lines = documents.clean[kind].split("\n")
        line = lines[number := chance.randrange(len(lines))]
        key, _, value = line.partition("=")
        cut, word = chance.randrange(len(line) + 1), chance.choice(words)
        lines[number] = chance.choice(
            [
                line[:cut] + word + line[cut + chance.randrange(3) :],
                f"{key}= {word}",
                f"{word} ={value}",
                f"[{word}]",
                chance.choice(lines),
            ]
        )
        try:
            documents.read(kind, "\n".join(lines))
        except InputError as error:
            assert str(documents.folder) in error.message, lines[number]
            assert error.hint
            refused += 1
    assert 200 < refused < 400
