from pathlib import Path

import pytest

from store.build.add_directory import add_tree
from tests.support.driver import write_files


@pytest.fixture
def data(empty_store, tmp_path):
    """The one path of `empty_store`, which was added under the name `data`."""
    folder = write_files(tmp_path / "data", {"share/text": "hello", "bin/tool": "#!/bin/sh\n"})
    with empty_store.context() as context:
        return Path(add_tree(context, str(folder), "data", "1").location)
