"""The `store` command. It imports almost nothing, so that a repeated `store run` starts at once."""

import gc
import sys

from store.repeat_run.replay import replay

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main(argv: list[str] | None = None) -> int:
    """Run the command `argv`, by default this process's own, and return its exit code."""
    if argv is None:
        argv = sys.argv[1:]
        if "--" in argv and "run" in (words := argv[: argv.index("--")]):
            try:
                replay(words, argv[len(words) + 1 :])
            except KeyboardInterrupt:
                return 130
            from store.repeat_run.record import start_recording

            start_recording(words)
    # Modules and listings are many small objects, and the default walks them again and again.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    from store.commands._dispatch import dispatch

    return dispatch(list(argv))


if __name__ == "__main__":
    sys.exit(main())
