"""Read pip's settings, from the files and variables that pip reads."""

import configparser
import os
import sys

from derivations.errors import InputError
from derivations.recipes.read_toml_files import read_text


def pip_settings() -> dict[str, str]:
    """Return the options that `pip install` would use, by their long names. Raises InputError."""
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for path in filter(os.path.isfile, map(os.path.expanduser, _files())):
        parser = configparser.RawConfigParser()
        try:
            parser.read_string(read_text(path))
        except configparser.Error:
            # The parser's own message would quote the line, which may hold a login.
            raise InputError("syntax", f"{path} is not a valid pip.conf", "fix it") from None
        for name in filter(parser.has_section, sections):
            sections[name] |= {_option(key): text for key, text in parser.items(name)}
    variables = {_option(key[4:]): text for key, text in os.environ.items() if key[:4] == "PIP_"}
    tables = (*sections.values(), variables)
    return {key: text.strip() for table in tables for key, text in table.items() if text}


def _option(key: str) -> str:
    name = key.lower().replace("_", "-").removeprefix("--")
    return "index-url" if name == "pypi-url" else name


def _files() -> list[str]:
    """Return pip's settings files. A later one overrides an earlier one."""
    if (chosen := os.environ.get("PIP_CONFIG_FILE", "")) == os.devnull:
        return []
    system = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    files = [*(f"{directory}/pip/pip.conf" for directory in system), "/etc/pip.conf"]
    if not os.path.exists(chosen):
        home = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
        files += ["~/.pip/pip.conf", f"{home}/pip/pip.conf"]
    # The user's pip is that of the active environment, which need not be the one that we run in.
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX") or sys.prefix
    return [*files, f"{sys.prefix}/pip.conf", f"{active}/pip.conf", chosen]
