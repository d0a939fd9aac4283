"""Let a stack's Python honour PYTHON3PATH, as CMS's does. The host's Python ignores it."""

from derivations.recipes.platforms import Platform
from store.base.templates import render
from store.objects.generated_trees import TreePlan
from store.objects.launch.python_search_path import hook_files


def python3path_files(platform: Platform, *, at_start: bool = True) -> TreePlan:
    """Plan the hook that makes a prefix's Python search the directories of PYTHON3PATH."""
    hook = render("views", "python3path.py") + b"\n\nmain(sitedir)\n"
    # By this name it runs after every other .pth file.
    return hook_files(platform, "zzz-python3path", hook, at_start=at_start)
