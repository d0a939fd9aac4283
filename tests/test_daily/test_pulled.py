import shutil

from tests.support.driver import Driver, output_of

LIBRARY = "mkdir $out/lib; gcc -shared -fPIC a.c -o $out/lib/libanswer.so"
PROGRAM = "mkdir $out/bin; gcc main.c -lanswer -o $out/bin/ask"
MAIN = '#include <stdio.h>\nint answer(void);\nint main(void) { printf("%d", answer()); }'


def test_what_was_pulled_goes_by_its_name(store, new_store, tmp_path):
    store("keygen", key := tmp_path / "key")
    cache, here = tmp_path / "cache", new_store("gcc", "shell")
    here = Driver(here.root, here.cache, tmp_path / "other")

    def release(number):
        files = {"a.c": f"int answer(void) {{ return {number}; }}"}
        store.recipe("answer", LIBRARY, files=files, tools=["gcc"])
        store("realise", "stack"), store("push", "stack", "--to", cache, "--key", key)
        here("pull", "stack", "--from", cache, "--trust", f"{key}.pub")

    # Not the catalogue's `ninja`: what the pulled stack holds must win over that.
    store.recipe("ninja", "install -D <(echo echo ours) $out/bin/ninja")
    store.recipe("stack", requires=["answer", "ninja"])
    release(41)
    here.recipe("ask", PROGRAM, files={"main.c": MAIN}, requires=["stack", "ninja"], tools=["gcc"])
    assert here("run", "ask", "--", "sh", "-c", "ask; ninja").stdout == "41ours\n"
    release(42)
    assert here("run", "stack", "ninja", "--", "sh", "-c", "ninja").stdout == "ours\n"
    here("export", "ask", "--to", tmp_path / "export")
    assert output_of(tmp_path / "export/bin/ask") == "42"
    here("root", "add", "stack")
    assert here.path("answer").name == store.path("answer").name
    # Nothing may take a path that has no recipe for one that can be built.
    assert "inconclusive" in here("audit", "answer", code=3).stdout
    assert "answer" in here("sbom", "ask").stdout
    here("push", "ask", "--to", cache, "--key", key, "--sources")
    assert not [file for file in cache.glob("recipes/**/*") if "answer" in str(file)]

    here.recipe("answer", "true")
    assert "gives another answer" in here("path", "ask", code=2).stderr
    shutil.rmtree(here.recipes / "answer")
    assert "cannot be changed" in here("path", "ask", "--set", "answer.fast=1", code=2).stderr
