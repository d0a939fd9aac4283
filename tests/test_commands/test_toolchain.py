"""The toolchain that the tests keep between runs is imported anew when its bytes could change."""

import shutil

from tests.support.driver import REPOSITORY
from tests.support.toolchain import toolchain_key


def test_code_that_makes_paths_changes_the_key_and_other_code_does_not(tmp_path):
    for top in ("derivations", "sandbox", "store"):
        shutil.copytree(REPOSITORY / top, tmp_path / top, ignore=lambda *_: ["__pycache__"])
    key = toolchain_key(tmp_path)
    assert key == toolchain_key()
    (tmp_path / "store/commands/run.py").write_text("")
    assert toolchain_key(tmp_path) == key
    (tmp_path / "store/views/templates/trampoline.sh").write_text("")
    assert toolchain_key(tmp_path) != key
