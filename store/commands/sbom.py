"""Print the software bill of materials of packages and their closures, as CycloneDX JSON.

example: store sbom py3-torch-rocm >torch.cdx.json
"""

import argparse

from store.commands._common_flags import add_names, add_switch, request_of
from store.commands._output import report
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)
    add_switch(parser, "--build", "also list the build-time dependencies")


def run(context: Context, args: argparse.Namespace) -> int:
    from store.explain.sbom import sbom

    args.json = True
    return report(args, sbom(context, request_of(args), args.build), ())
