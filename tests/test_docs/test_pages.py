"""Commands, TOML and links on every page are held against the product and against each other."""

import ast
import re
import shlex
import string
import tomllib
from urllib.parse import unquote, urlsplit

import msgspec
import pytest

from derivations.catalogue import Catalogue
from derivations.errors import InputError
from derivations.recipes.project import read_project
from derivations.upstream_repositories import read_upstreams
from store.commands import _dispatch
from store.settings import Settings, load_settings
from tests.support.driver import REPOSITORY, write_files
from tests.test_docs.pages import PAGES, code_blocks, exchanges, tokens

every_page = pytest.mark.parametrize("page", [*PAGES, "CONTRIBUTING.md"])


def store_commands(script):
    """The arguments of each `store` in a shell script, with the script's own variables put in."""
    variables = dict(re.findall(r'^(\w+)="(.*)"$', script, re.MULTILINE))
    script = string.Template(script.replace("\\\n", " ")).safe_substitute(variables)
    for line in script.splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        commands = [[]]
        for word in lexer:
            if word and not word.strip(lexer.punctuation_chars):
                commands.append([])
            elif commands[-1] or not re.fullmatch(r"\w+=.*|do|then|time", word):
                commands[-1].append(word)
        yield from (w[1:] for w in commands if w and re.fullmatch("(.*/bin/)?store", w[0]))


def read_example(text, folder, monkeypatch):
    """By its keys as a project, a system or settings, else as a recipe or a part of one."""
    table = tomllib.loads(text)
    if table.keys() & {"packages", "pypi"}:
        write_files(folder, {"store.toml": text, "recipes/.keep": ""})
        return read_project(str(folder))
    if isinstance(table.get("upstream"), dict):
        return read_upstreams([str(write_files(folder, {"imports/upstreams.toml": text}))])
    if next(iter(table)) == "script":
        write_files(folder, {"systems/own.toml": text})
        return Catalogue([str(folder)]).system("own", ())
    if next(iter(table)) in {field.encode_name for field in msgspec.structs.fields(Settings)}:
        write_files(folder, {"settings.toml": text})
        monkeypatch.setenv("STORE_SETTINGS", str(folder / "settings.toml"))
        return load_settings()
    name = table.get("name", "example")
    head = "" if "name" in table else 'name = "example"\n'
    head += "" if table.keys() & {"version", "template"} else 'version = "1"\n'
    # The manual supposes that its reader has written this template.
    write_files(folder, {f"{name}.toml": head + text, "templates/common.toml": ""})
    return Catalogue([str(folder)]).recipe(name)


def anchors(page):
    """As GitHub makes them from headings."""
    found, all_tokens = [], tokens(page)
    for index, token in enumerate(all_tokens):
        if token.type == "heading_open":
            title = "".join(piece.content for piece in all_tokens[index + 1].children)
            found.append(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-"))
    return {f"{a}-{n}" if (n := found[:i].count(a)) else a for i, a in enumerate(found)}


def links(page):
    return [t.attrs[key] for t in tokens(page) for key in ("href", "src") if key in t.attrs]


def resolves(page, link):
    address = urlsplit(unquote(link))
    target = (REPOSITORY / page).parent / address.path if address.path else REPOSITORY / page
    return target.exists() and (not address.fragment or address.fragment in anchors(target))


@every_page
def test_commands_parse(page):
    for language, text in code_blocks(page):
        if language == "console":
            text = "\n".join(command for command, _ in exchanges(text))
        elif language != "sh":
            assert not re.search(r"^(\$ )?store ", text, re.MULTILINE), "mark it as sh or console"
            continue
        for words in store_commands(text):
            try:
                _dispatch._parse(words)
            except SystemExit as end:
                assert end.code == 0, f"store {shlex.join(words)}"


@every_page
def test_commands_and_flags_in_running_text_exist(page):
    for token in tokens(page):
        if token.type == "code_inline" and re.match("store [a-z]", token.content):
            words = token.content.partition(" -- ")[0].split()[1:]
            _, parser = _dispatch._parser(_dispatch._command_in(words))
            if words[0] != "root":  # Its flags belong to its own commands.
                flags = {word for word in words if word.startswith("-")}
                assert flags <= parser._option_string_actions.keys(), token.content


@every_page
def test_toml_and_python_examples_are_valid(page, tmp_path, monkeypatch):
    for number, (language, text) in enumerate(code_blocks(page)):
        if language == "toml":
            read_example(text, tmp_path / str(number), monkeypatch)
        elif language == "python":
            ast.parse(text)


@pytest.mark.parametrize("page", [*PAGES, "CONTRIBUTING.md", "CHANGELOG.md"])
def test_relative_links_resolve(page):
    relative = [link for link in links(page) if not urlsplit(link).scheme]
    assert [link for link in relative if not resolves(page, link)] == []


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) <= {link.partition("#")[0] for link in links("README.md")}


def test_commands_are_found_wherever_a_shell_would_run_them():
    script = """tls="--a b"
A=1 store one $tls \\
    'x y' >file  # store no
cd store && .venv/bin/store two | grep store; (store three)
"""
    assert list(store_commands(script)) == [["one", "--a", "b", "x y"], ["two"], ["three"]]


@pytest.mark.parametrize("text", ["jobs = 1\njbos = 2", "jbos = 2", '[seal]\nremove = "a"'])
def test_a_wrong_example_is_noticed(text, tmp_path, monkeypatch):
    with pytest.raises(InputError):
        read_example(text, tmp_path, monkeypatch)


def test_a_wrong_link_is_noticed():
    assert resolves("README.md", "docs/recipes.md#versions-and-platforms")
    assert not resolves("README.md", "docs/recipes.md#versions")
    assert not resolves("docs/gc.md", "docs/recipes.md")
