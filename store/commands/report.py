"""Build packages, and print a Markdown report for the reviewer of a pull request.

The report says what failed, what was rebuilt and why, and how the sizes changed. After a
failure, the command builds all that it still can, and then exits with 1.

example: store report --against /cvmfs/sw.example.org/week0 >report.md
"""

import argparse

from derivations.errors import Error
from store.commands._common_flags import add_building, add_names, add_option, request_of
from store.commands._output import report
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)
    add_building(parser)
    text = "compare with this area, view, export, pulled name or checkout of the project"
    add_option(parser, "--against", "OLD", text)


def run(context: Context, args: argparse.Namespace) -> int:
    from store.explain.pull_request_markdown import error_markdown, markdown
    from store.explain.pull_request_report import review

    try:
        result = review(context, request_of(args), args.against)
    except Error as error:
        if not args.json:
            report(args, None, [error_markdown(f"{error.message}\n{error.hint}")])
        raise
    report(args, result, [markdown(result)])
    return int(result.has_failed)
