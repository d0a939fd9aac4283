"""Let a stack's Python honour PYTHON3PATH, as CMS's does. The host's Python ignores it."""

from derivations.recipes.platforms import Platform
from store.base.templates import render
from store.objects.generated_trees import TreePlan, file_node

# Python reads .pth files in the order of their names, and this one must come last.
_NAME = "zzz-python3path"
# Not `import`, which would let root write bytecode into the tree. `sitedir` is site.py's.
_LINE = (
    f"import io; f = io.open_code(sitedir + '/{_NAME}.hook'); "
    "exec(f.read(), {'here': sitedir}); f.close()\n"
)


def python3path_files(platform: Platform) -> TreePlan:
    """Plan the start-up files that make a prefix's Python search the directories of PYTHON3PATH."""
    hook = render("views", "python3path.py") + b"\n\nmain(here)\n"
    stem = f"{platform.site_packages}/{_NAME}"
    return {f"{stem}.hook": file_node(hook), f"{stem}.pth": file_node(_LINE.encode())}
