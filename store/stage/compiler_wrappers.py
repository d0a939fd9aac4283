"""The scripts that stand in for the compilers on a build's PATH."""

import posixpath
import shlex

from derivations.derivation import Derivation
from derivations.plan.compiler_flags import languages_of, march_in
from store.base import disk
from store.base.templates import render
from store.stage.build_inputs import Inputs
from store.stage.cancel_march_native import NOTE


def write_compiler_wrappers(directory: str, derivation: Derivation, inputs: Inputs) -> None:
    """Write a wrapper for each compiler of `inputs` into `directory`, which is /store/bin."""
    platform, flags = derivation.platform, derivation.flags
    search = shlex.quote(":".join(f"/usr/{name}" for name in platform.library_dirs))
    # Ends in a character that no symbol does, so that the linker shares none of it.
    room = "/~" * (1024 + 96 * min(len(inputs.run), 300))
    host_flags = " ".join([*flags.get("c", ()), *flags.get("cxx", ())])
    for path in inputs.visible:
        for compiler, language in languages_of(path.toolchain).items():
            words = flags.get(language, ())
            march = march_in(words)
            wrapper = render(
                "stage",
                "compiler-wrapper.sh",
                compiler=shlex.quote(f"/usr/{compiler}"),
                search=search,
                room=room,
                # Those that come with a runtime are the known families, which take all our options.
                ask="" if path.toolchain.runtime else "1",
                flags=shlex.join(word for word in words if not word.startswith("-march=")),
                march=shlex.quote(march),
                lower=shlex.quote(" ".join(platform.cpu.below(march))),
                host_flags=shlex.quote(host_flags if language == "cuda" else ""),
                portable="" if derivation.processor else "1",
                baseline=platform.cpu.baseline,
                note=NOTE,
                link_flags=shlex.join(flags.get("link", ())),
            )
            disk.write_new(f"{directory}/{posixpath.basename(compiler)}", wrapper, 0o555)
    if any(path.files.has("bin/ccache") for path in inputs.visible):
        disk.write_new(f"{directory}/ccache", render("stage", "ccache.sh"), 0o555)
