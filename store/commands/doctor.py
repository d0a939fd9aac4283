"""Check the sandbox, file system, disk, caches and GPUs, and give a remedy for each problem.

The exit code is 1 if there is a problem, and 0 if there are only warnings.

example: store doctor --weaken proc
"""

import argparse

from store.commands._common_flags import add_weaken
from store.commands._output import report
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    add_weaken(parser)


def check_flags(args: argparse.Namespace) -> None:
    refuse_unused(args, ["--platform"], "on `store doctor`")


def run(context: Context, args: argparse.Namespace) -> int:
    from store.doctor.run_checks import examine

    findings, lines = examine(context), []
    for finding in findings:
        lines.append(f"{finding.level:8} {finding.check:12} {finding.text}")
        if finding.remedy:
            lines.append(f"{'':21} remedy: {finding.remedy}")
    report(args, findings, lines)
    return int(any(finding.level == "problem" for finding in findings))
