import contextlib

import pytest

from tests.support.routes import RoutedServer
from tests.support.servers import serving


@pytest.fixture
def serve():
    """Starts a server for an answer, as `RoutedServer` takes one."""
    with contextlib.ExitStack() as stack:
        yield lambda answer: stack.enter_context(serving(RoutedServer(answer)))
