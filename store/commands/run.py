"""Run a command in the environment of some packages, realising them first.

example: store run py3-torch -- python3 -c 'import torch; print(torch.__version__)'
"""

import argparse
import os
import signal
from collections.abc import Sequence

from derivations import gpus
from derivations.derivation import Step, closure
from derivations.errors import InputError
from derivations.plan import plan
from store import api
from store.commands._flags import add_building, add_names, request_of
from store.objects.path import StorePath
from store.realise.realise import realise_targets
from store.realise.resolve import resolve
from store.views.run import run_environment

TAKES_COMMAND = True


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)
    add_building(parser)
    parser.add_argument(
        "--model-gpu",
        metavar="TARGET",
        help="run with a modelled AMD GPU, such as gfx942: kernels launch, but no instruction runs",
    )
    parser.usage = "%(prog)s NAME... [options] -- COMMAND..."


def run(context: api.Context, args: argparse.Namespace) -> int:
    if not args.words:
        raise InputError("usage", "there is no command to run", "write `store run NAME -- COMMAND`")
    targets, words, inherited = resolve(context, request_of(args)), args.words, dict(os.environ)
    if args.model_gpu is not None:
        targets.append(_model(context, targets, args.model_gpu))
        words = [gpus.MODEL, args.model_gpu, *words]
        inherited["STORE_BACKEND"] = "rocm"
    variables = run_environment(context.store, realise_targets(context, targets), inherited)
    context.store.hold_through_exec()
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.umask(args.umask)
    try:
        os.execvpe(words[0], words, variables)
    except OSError as error:
        raise InputError(
            "no-command",
            f"cannot run {words[0]}: {error.strerror}",
            "name the package that has it before the --",
        ) from None


def _model(context: api.Context, targets: Sequence[Step | StorePath], gpu: str) -> Step:
    """The model for the platform of `targets`. Raises InputError if `gpu` cannot serve them."""
    steps = closure([target for target in targets if isinstance(target, Step)], "run")
    paths = context.store.closure([target for target in targets if isinstance(target, StorePath)])
    derivations = [*(s.derivation for s in steps), *(p.manifest.derivation for p in paths)]
    (model,) = plan(context.catalogue, [gpus.MODEL], derivations[0].platform.name)
    gpus.require_modelled(model, gpu)
    gpus.require_built_for(derivations, gpu)
    return model
