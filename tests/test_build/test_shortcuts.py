"""A random graph gives the same digests with each shortcut as with none."""

import random

import pytest

from tests.support.driver import Driver, opened

# Each makes the result depend on the dependency `{d}` in another way.
USES = [
    "echo '#include <{d}.h>' >>a.c; echo 'int use_{d}() {{ return VALUE_{d}; }}' >>a.c",
    "echo 'int {d}(); int call_{d}() {{ return {d}(); }}' >>a.c; libs+=' -l{d}'",
    "cp -a ${D}_ROOT/share/{d} $own/{d}; chmod -R u+w $own; echo more >>$own/{d}/one",
    "tar c --sort=name --numeric-owner -C /usr/share {d} | sha256sum >$own/{d}.sum",
    'echo "char *root_{d} = \\"${D}_ROOT\\";" >>a.c',
    "(cd ${D}_ROOT; find . -printf '%p %y %m %l\\n' | sort) >$own/{d}.listing",
]
SCRIPT = """
own=$out/share/{name}; libs=; mkdir -p $own $out/lib $out/include
echo same | tee $own/one >$own/two; head -c 100000 /dev/zero >$own/large
echo '#define VALUE_{name} {value}' >$out/include/{name}.h
echo 'int {name}() {{ return {value}; }}' >a.c
{uses}
gcc -O1 -fPIC -c a.c; gcc -shared a.o $libs -o $out/lib/lib{name}.so  # {comment}
"""


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.large) for n in (1, 2, 3))]
)
def test_no_shortcut_changes_a_digest(store, new_store, tmp_path, seed):
    chance = random.Random(seed)
    names = [f"g{seed}n{number}" for number in range(4)]
    needs = {
        n: sorted({*names[:i][-1:], *chance.sample(names[:i], i // 2)}) for i, n in enumerate(names)
    }
    uses = {
        name: [use.format(d=d, D=d.upper()) for d in needs[name] for use in chance.sample(USES, 4)]
        for name in names
    }

    def write(changed="", reworded=""):
        for name in names:
            values = {"value": int(name == changed), "comment": name == reworded}
            script = SCRIPT.format(name=name, uses="\n".join(uses[name]), **values)
            store.recipe(name, script, requires=needs[name], tools=["gcc"])

    def digests(driver, *flags):
        done = driver("realise", *names, *flags)
        return [opened(line).manifest.content for line in done.stdout.splitlines()], done.stderr

    def cold():
        (cache := tmp_path / f"cache-{chance.random()}").mkdir()
        (cache / "downloads").symlink_to((store.cache / "downloads").resolve())
        return Driver(new_store("gcc", "shell").root, cache, tmp_path)

    write()
    expected, _ = digests(plain := cold())
    plain("publish", names[1], "--to", tmp_path / "area")
    found, said = digests(cold(), "--reference", tmp_path / "area")
    assert found == expected and f"{names[1]}: building" not in said

    # Near misses fill the compile cache and the pool, and then give early cutoff its candidates.
    write(changed=chance.choice(names[:2]))
    warm = cold()
    assert digests(warm)[0] != expected
    write(reworded=names[0])
    assert digests(warm)[0] == expected
    write()
    found, said = digests(warm)
    assert found == expected and f"{names[-1]}: reused" in said
