import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """Makes a library to preload from a C file beside this one."""

    def make(name, *flags):
        library = tmp_path_factory.mktemp("preload") / "library.so"
        source = Path(__file__).with_name(name)
        subprocess.run(["gcc", "-shared", "-fPIC", *flags, source, "-o", library], check=True)
        return str(library)

    return make
