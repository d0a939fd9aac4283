"""Write the shell code that puts a project's environment into the user's own shell."""

import os
import shlex
from typing import Literal

from derivations.errors import InputError
from store.base.shell_syntax import csh_lines, csh_word, sh_lines
from store.base.templates import render
from store.context import Context
from store.realise.realise import realise_targets
from store.realise.resolve_names import Request, resolve, with_local_pins
from store.realise.store_env_symlink import is_project_as_written, move_environment_link
from store.views.environment_variables import (
    for_a_shell,
    host_functions,
    host_lines,
    view_variables,
)
from store.views.run_environment import host_closure, linked_view


def activate(context: Context, shell: Literal["sh", "csh"] = "sh") -> str:
    """Realise the project, and return code that sets its variables and the prompt in a `shell`.

    The code names `.store-env`, so the shell finds what is installed later.
    """
    (project := context.catalogue.project).require_present()
    if not project.packages:
        raise InputError("usage", f"{project.path} has no packages", "run `store install NAME`")
    request = Request(project.packages)
    paths = realise_targets(context, resolve(context, with_local_pins(context, request)))
    closure = host_closure(context.store, paths, os.environ)
    link = is_project_as_written(context, request) and move_environment_link(context, closure)
    prefix = link or linked_view(context.store, closure)
    variables = for_a_shell(view_variables(closure, prefix, lambda path: path.location), closure)
    mark = f"({project.title}) "
    if shell == "csh":
        prompt = f"if ($?prompt) set prompt = {csh_word(mark)}${{prompt:q}}"
        return "\n".join([*csh_lines(variables), prompt, "rehash"])
    functions = os.fsdecode(render("objects", "variables.sh")) + host_functions()
    word = shlex.quote(mark)
    prompt = f"case ${{PS1-}} in {word}*) ;; *) PS1={word}${{PS1-}} ;; esac"
    ending = ["unset store_changed store_rest", prompt]
    return "\n".join([functions, *host_lines(closure), *sh_lines(variables), *ending])
