"""Every command is timed by a benchmark."""

from benchmarks import commands


def test_every_command_has_a_row():
    assert commands.untimed_commands() == []


def test_a_missing_row_is_named(monkeypatch):
    rows = [row for row in commands._COMMANDS if not row.startswith(("store show", "store root l"))]
    monkeypatch.setattr(commands, "_COMMANDS", rows)
    assert commands.untimed_commands() == ["root list", "show"]
