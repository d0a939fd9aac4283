"""Sites survive being rewritten, and a location that they cannot hold is refused."""

import os
import random
import subprocess

import pytest

from derivations.errors import Error
from store.api import Request
from store.objects.embedded_prefixes import mapped_back, sandbox_prefix
from store.verify.find_damage import verify
from tests.support.driver import opened, output_of
from tests.support.exports import export_to

QUOTED = {'"$out/word"': '$"', "'$out/word'": "'", "$out/word": " $\"'"}


@pytest.mark.parametrize("form", QUOTED)
def test_a_script_works_at_a_location_or_the_location_is_refused(store, form, tmp_path):
    script = f"""
        echo word >$out/word; mkdir $out/bin
        install /dev/stdin $out/bin/quotes <<END
        #!/bin/sh
        cat {form}
        END
    """
    store.recipe("quotes", script)
    tree = export_to(store, tmp_path / "plain", "quotes")
    for character in " $\"'":
        to = tmp_path / f"a{character}b"
        tree = tree.rename(tmp_path / f"moved{character}b")
        moved = subprocess.run(tree / "bin/store-relocate", capture_output=True, text=True)
        if character in QUOTED[form]:
            assert moved.returncode == 1 and "bin/quotes holds its own location" in moved.stderr
            with pytest.raises(Error, match="bin/quotes holds its own location"):
                export_to(store, to, "quotes")
            assert not to.exists()
        else:
            assert output_of(tree / "bin/quotes") == "word"
            assert output_of(export_to(store, to, "quotes") / "bin/quotes") == "word"


def test_a_root_that_would_break_a_script_is_refused(new_store, tmp_path):
    store = new_store("shell", folder=tmp_path / "a$b")
    store.recipe("quotes", """echo "cat \\"$out/word\\"" >$out/init.sh""")
    assert "would misread the '$'" in store("realise", "quotes", code=1).stderr


def random_files(rng):
    """Each file is a list of plain bytes and of the names of packages whose prefix stands there."""
    files = {}
    for number in range(60):
        alphabet = rng.choice([b"ab/_ \n", b"a/_\0\xff\n"])
        pieces = [b"x\0" if 0 in alphabet else b"x"][: rng.randrange(2) or 0 in alphabet]
        for _ in range(rng.randrange(6)):
            # The longest crosses the size of a chunk.
            size = (1 << 20) - rng.randrange(300) if number == 7 else rng.choice([0, 1, 255, 3000])
            pieces += [
                rng.choice(["sited-top", "sited-low"]),
                b"/" + bytes(rng.choices(alphabet, k=size)),
            ]
        folder = "/".join(rng.choices(["a", "b c", "é"], k=rng.randrange(1, 4)))
        files[f"share/{folder}/{number}"] = pieces
    return files


def joined(pieces, prefix_of):
    return b"".join(piece if isinstance(piece, bytes) else prefix_of(piece) for piece in pieces)


@pytest.mark.parametrize("seed", [1, 2])
def test_a_random_tree_survives_sealing_relocation_and_mapping_back(store, seed, tmp_path):
    files = random_files(rng := random.Random(seed))
    built = {n: joined(p, lambda name: sandbox_prefix(name).encode()) for n, p in files.items()}
    store.recipe("sited-low", "echo low >$out/low")
    store.recipe("sited-top", "cp -r share $out", files=built, requires=["sited-low"])
    where = {n: store.realise(n).relative_to(store.root) for n in ("sited-low", "sited-top")}

    def check(root):
        path = opened(root / where["sited-top"])
        for name, pieces in files.items():
            width = 256 * (b"\0" in built[name])
            expected = joined(
                pieces, lambda n, w=width: os.fsencode(root / where[n]).ljust(w, b"/")
            )
            assert (root / path.path / name).read_bytes() == expected, name
            back = mapped_back(f"{path.location}/{name}", path.tree[name], path.site_values)
            assert b"".join(back) == built[name], name

    check(store.root)
    check(tree := export_to(store, tmp_path / "first", "sited-top"))
    tree = tree.rename(tmp_path / "".join(rng.choices("xé $", k=rng.randrange(1, 20))))
    output_of(tree / "bin/store-relocate")
    check(tree)
    with store.context() as context:
        assert not verify(context, Request([str(tree)])).damage
