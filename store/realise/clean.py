"""Put clean builds in the place of those that were touched by hand."""

from derivations.errors import InputError
from store.build.schedule import make_all
from store.context import Context
from store.objects.rescue import rescue_foreign
from store.realise.realise import steps_to_build
from store.realise.resolve import Request, all_steps


def rebuild_touched(context: Context, request: Request) -> None:
    """Those that the request needs. Each stays until its clean build has succeeded."""
    if context.building.resume or context.building.cluster:
        raise InputError(
            "usage", "--clean cannot go with --resume or --cluster", "run it on its own first"
        )
    steps = all_steps(context, request)
    found = {step: path for step in steps if (path := context.store.find(step.path))}
    touched = {step for step, path in found.items() if path.manifest.provenance.touched}
    if touched:
        missing, made = steps_to_build(context, [n for step in touched for n in step.needs()])
        for step in touched:
            if found[step].root == context.store.root and (folder := rescue_foreign(found[step])):
                text = f"files that were changed or added are kept in {folder}"
                context.reporter.event(step.name, text)
        context.replacing = {step.path for step in touched}
        try:
            wanted = {*touched, *missing}
            clean = {step: path for step, path in made.items() if step not in touched}
            make_all(context, [step for step in steps if step in wanted], clean)
        finally:
            context.replacing = set()
