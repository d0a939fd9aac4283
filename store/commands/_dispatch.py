"""Parse the command line, run its command, and turn errors into exit codes."""

import argparse
import atexit
import errno
import gc
import importlib
import itertools
import json
import os
import signal
import sys

from derivations.errors import Error, InputError, suggest
from derivations.url_parsing import refuse_key, without_logins
from store import __version__
from store.base.escape_text import without_controls
from store.commands import ALIASES, GROUPS, command_names
from store.commands._common_flags import add_common, fill_names, settings_of
from store.commands._parser import Parser
from store.commands._refuse_pointless_flags import refuse_unused_on_store_paths
from store.commands._terminal_progress import TerminalReporter
from store.context import Context
from store.progress import LineReporter

_TAKE_VALUES = ("--recipes", "--reference", "--platform", "--project")
# Commands of other package managers, and what does their job here.
_OTHER_TOOLS = {
    ("remove", "rm"): "`store uninstall` takes a package out of a project; `store gc` frees space",
    ("update", "upgrade"): "run `store lock --update NAME` or `--update-all`, then `store install`",
    ("sync",): "`store install` installs what the project lists",
    ("search",): "`store list --search WORDS` finds recipes",
    ("freeze",): "`store list --installed` shows the project's packages",
    ("tree",): "`store graph` draws the dependencies",
    ("build",): "`store realise` builds what is missing",
    ("clean",): "`store gc` frees space",
}
_OS_HINTS = {
    errno.ENOSPC: "free some space, or point STORE_ROOT and STORE_CACHE at a larger disk",
    errno.EDQUOT: "free some space, or point STORE_ROOT and STORE_CACHE at a larger disk",
    errno.EACCES: "check its permissions; STORE_ROOT and STORE_CACHE must be yours to write",
    errno.EROFS: "choose a place that you can write to",
}


def dispatch(words: list[str]) -> int:
    if "_ARGCOMPLETE" in os.environ:
        _complete()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Python's last collection would take a fifth of a command that has nothing to do.
    atexit.register(gc.freeze)
    # A line that cannot be parsed must be answered in JSON too. After -- is another's command.
    as_json = "--json" in itertools.takewhile(lambda word: word != "--", words)
    try:
        args = _parse(words)
        terminal = os.isatty(2) and os.environ.get("TERM", "dumb") != "dumb"
        reporter = TerminalReporter() if terminal else LineReporter()
        with Context(settings_of(args), reporter) as context:
            fill_names(context, args)
            return int(args.module.run(context, args))
    except Error as error:
        return _fail(error, as_json)
    except KeyboardInterrupt:
        hint = "what was finished is kept; run again to continue"
        _fail(Error("interrupted", "interrupted", hint), as_json)
        return 130
    except BrokenPipeError:
        # Python would complain of the closed pipe again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        where = (
            f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
        )
        hint = _OS_HINTS.get(error.errno or 0, "fix that, then retry")
        return _fail(Error("system", f"{where}{error.strerror or error}", hint), as_json)


def _parser(chosen: str) -> tuple[argparse.ArgumentParser, argparse.ArgumentParser | None]:
    """Return the parser of the whole line and, if a command is `chosen`, that of the command."""
    parser = Parser(
        prog="store",
        description="A declarative, content-addressed build store.",
        usage="%(prog)s [flags] COMMAND ...",
        epilog=None if chosen else _overview(),
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"store {__version__}")
    add_common(parser, top=True)
    commands = parser.add_subparsers(
        prog="store",
        dest="command",
        metavar="COMMAND",
        required=True,
        help="one of the commands below",
    )
    # Only the command that is asked for is loaded: a run with nothing to do must be quick.
    for name in [chosen] if chosen else command_names():
        module = importlib.import_module(f"store.commands.{name}")
        summary, _, rest = (module.__doc__ or "").partition("\n\n")
        command = commands.add_parser(
            name,
            aliases=[alias for alias, real in ALIASES.items() if real == name],
            description=summary,
            epilog=rest,
            allow_abbrev=False,
        )
        module.arguments(command)
        add_common(command)
        command.set_defaults(module=module, words=[])
    return parser, command if chosen else None


def _overview() -> str:
    import textwrap

    lines = []
    for heading, names in GROUPS.items():
        lines.append(f"{heading}:")
        for name in names:
            text = (importlib.import_module(f"store.commands.{name}").__doc__ or "").split("\n")[0]
            lines += textwrap.wrap(f"  {name:12}{text}", 80, subsequent_indent=" " * 14)
        lines.append("")
    return "\n".join([*lines, "`store COMMAND --help` shows a command's flags and an example."])


def _complete() -> None:
    from store.commands._tab_completion import complete

    line = os.environ.get("COMP_LINE", "")[: int(os.environ.get("COMP_POINT", "0"))]
    try:
        chosen = _command_in(line.rpartition(" ")[0].split()[1:])
    except InputError:
        chosen = ""
    complete(*_parser(chosen))


def _parse(words: list[str]) -> argparse.Namespace:
    # The whole line, as a shell splits an unquoted key into words. After -- is another's command.
    refuse_key(" ".join(words).partition(" -- ")[0])
    parser, command = _parser(_command_in(words))
    after: list[str] = []
    if command and hasattr(command.get_default("module"), "TAKES_COMMAND") and "--" in words:
        words, after = words[: words.index("--")], words[words.index("--") + 1 :]
    args, extra = parser.parse_known_args(words)
    # argparse reads positional arguments in one run only, and users put flags between names.
    takes_many = hasattr(args, "names") and getattr(args, "name_count", "*") != "?"
    if takes_many and not any(word.startswith("-") for word in extra):
        args.names += extra
    elif extra:
        hint = "; put -- before a command" if hasattr(args.module, "TAKES_COMMAND") else ""
        (command or parser).error(f"unrecognized arguments: {' '.join(extra)}{hint}")
    args.words, args.typed = after, words
    if hasattr(args.module, "check_flags"):
        args.module.check_flags(args)
    if hasattr(args, "used_on_paths"):
        refuse_unused_on_store_paths(args)
    return args


def _command_in(words: list[str]) -> str:
    for before, word in zip(["", *words], words, strict=False):
        if not word.startswith("-") and before not in _TAKE_VALUES:
            if (name := ALIASES.get(word, word)) in command_names():
                return name
            hint = suggest(word, command_names(), "see `store --help`")
            hint = next((text for known, text in _OTHER_TOOLS.items() if word in known), hint)
            raise InputError("usage", f"there is no command named {word}", hint)
    return ""


def _fail(error: Error, as_json: bool) -> int:
    message, hint = _safe_to_print(error.message), _safe_to_print(error.hint)
    print(f"error: {message}", file=sys.stderr)
    if hint:
        print(f"hint: {hint}", file=sys.stderr)
    if as_json:
        told = {"reason": error.reason, "message": message, "hint": hint, **error.details}
        print(json.dumps({"error": told}, indent=2))
    return error.exit_code


def _safe_to_print(message: str) -> str:
    """Return an error's text without the logins and control characters that it may quote."""
    return without_controls(without_logins(message))
