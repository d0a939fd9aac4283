"""A script that reads its own bytes at an offset still finds them, or the build names it."""

import pytest

from tests.support.driver import output_of

READER = 'tail -c +401 "$0"; exit'


def with_payload(name, first_line, code=READER):
    """Return commands that write a script whose payload starts after exactly 400 bytes."""
    return f"""
        mkdir -p $out/bin; printf '%s\\n' "{first_line}" '{code}' >head
        (printf '%-399s\\n' "$(cat head)"; echo payload) | install /dev/stdin $out/bin/{name}
    """


def test_a_shell_script_keeps_its_payload_in_place(store):
    lines = {"plain": "bash", "flagged": "bash -e", "posix": "sh"}
    script = "".join(with_payload(name, f"#!/usr/bin/{line}") for name, line in lines.items())
    store.recipe("payloads", script)
    assert "offset" not in store("realise", "payloads").stderr
    path = store.path("payloads")
    assert [output_of(path / "bin" / name) for name in lines] == ["payload"] * 3


def test_a_payload_that_moves_is_named(store):
    python = "f = open(__file__); f.seek(400); print(f.read()); exit()"
    script = with_payload("rooted", "#!$SHELL_ROOT/bin/bash")
    script += with_payload("sited", "#!/bin/sh\n        data=$out")
    script += with_payload("reader", "#!/usr/bin/python3", python)
    script += with_payload("by-line", "#!$SHELL_ROOT/bin/bash", 'tail -n +3 "$0"; exit')
    store.recipe("moving", script, requires=["python3"])
    (warning,) = (
        line for line in store("realise", "moving").stderr.splitlines() if "offset" in line
    )
    assert "bin/reader, bin/rooted" in warning and "bin/sited" in warning
    assert "by-line" not in warning


@pytest.mark.parametrize("packer", ["gzip -n", "xz"])
def test_a_prefix_in_a_packed_payload_fails_the_build(store, packer):
    script = f"(printf '#!/bin/sh\\nexit\\n'; echo $out | {packer}) >$out/setup.run"
    store.recipe("installer", script)
    assert "setup.run is an archive with the prefix" in store("realise", "installer", code=1).stderr
