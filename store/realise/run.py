"""Run a command in the environment of some packages."""

import os
from collections import ChainMap
from collections.abc import Sequence

from derivations.derivation import Step, closure
from derivations.errors import InputError
from derivations.gpu_backends import LIBRARY_BACKEND
from derivations.plan import gpu_target_checks
from derivations.plan.plan_builds import plan
from store.build.options import BuildOptions
from store.context import Context
from store.objects.merge_environment_variables import prepend
from store.objects.store_path import StorePath
from store.realise.realise import realise_targets
from store.realise.resolve_names import Request, resolve, with_local_pins
from store.realise.store_env_symlink import is_project_as_written, move_environment_link
from store.repeat_run import replay
from store.repeat_run.record import finish_recording
from store.views.environment_variables import CACHE_LIST, cache_variables
from store.views.run_environment import environment_of, host_closure


def run(
    context: Context,
    request: Request,
    command: Sequence[str],
    model_gpu: str = "",
    *,
    replace_process: bool = False,
) -> int:
    """Get the named packages, run `command` in their environment, and return its exit status.

    With `replace_process`, the command takes the place of this process instead.
    """
    if not command:
        hint = "write `store run NAME -- COMMAND`, or in a project `store run -- COMMAND`"
        raise InputError("usage", "there is no command to run", hint)
    whole = with_local_pins(context, request)
    targets, wrapper = resolve(context, whole), []
    own = {"STORE_BACKEND": LIBRARY_BACKEND} if model_gpu else {}
    if is_live := bool(context.catalogue.project.develop):
        from store.realise import python_edits_without_rebuild

        targets, listings = python_edits_without_rebuild.without_python_edits(
            context, whole, targets
        )
    if model_gpu:
        targets.append(_model(context, targets, model_gpu))
        wrapper = [gpu_target_checks.model_name(), model_gpu]
    paths = realise_targets(context, targets, BuildOptions(request.overrides))
    members = host_closure(context.store, paths, inherited := ChainMap(own, os.environ))
    variables = environment_of(context.store, members, inherited)
    if model_gpu:
        variables[CACHE_LIST] = " ".join(cache_variables(members))
    elif is_project_as_written(context, request):
        move_environment_link(context, members)
    if is_live and (
        directories := python_edits_without_rebuild.python_paths(context, targets, listings)
    ):
        prepend(variables, "PYTHON3PATH", directories)
    words, changed = [*wrapper, *command], own | dict(variables.maps[0])
    try:
        if not replace_process:
            import subprocess

            return subprocess.call(words, env=variables)
        if (store := context.store).writable:
            finish_recording(store.state, store.workspace.held, wrapper, changed)
        store.hold_through_exec()
        replay.replace_process(words, changed)
    except OSError as error:
        hint = "add the package that has it with `store install`, or name it before the --"
        raise InputError("no-command", f"cannot run {words[0]}: {error.strerror}", hint) from None


def _model(context: Context, targets: Sequence[Step | StorePath], gpu: str) -> Step:
    """Return the planned build of the package that imitates the AMD `gpu`, for `--model-gpu`.

    Raises InputError if it has no such GPU, or the packages `targets` were not built for it.
    """
    steps = closure([target for target in targets if isinstance(target, Step)], "run")
    paths = context.store.closure([target for target in targets if isinstance(target, StorePath)])
    derivations = [*(s.derivation for s in steps), *(p.manifest.derivation for p in paths)]
    (model,) = plan(
        context.catalogue, [gpu_target_checks.model_name()], derivations[0].platform.name
    )
    gpu_target_checks.require_modelled(model, gpu)
    gpu_target_checks.require_built_for(derivations, gpu)
    return model
