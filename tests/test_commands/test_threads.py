"""Several threads that use one `Context`."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from derivations.errors import Error
from store import api
from store.context import map_threads, thread_pools
from store.errors import CancelledError


@pytest.mark.parametrize("script", ["true", "false"])
def test_the_end_of_one_realise_does_not_stop_another(store, script):
    slow, quick = f"slow-beside-{script}", f"quick-and-{script}"
    store.recipe(slow, "echo done > $out/file")
    store.recipe(quick, script)
    begun, ending, checked = threading.Event(), threading.Event(), threading.Event()

    class Pausing(api.Reporter):
        """Keeps the slow build under way until the quick realise has begun to end."""

        def event(self, subject, text):
            if subject == slow and text.startswith("building"):
                begun.set()
                ending.wait(120)
                try:
                    context.stop_if_cancelled()
                finally:
                    checked.set()

    def pause_in_shutdown(pool, *args, **options):
        if threading.current_thread() is threading.main_thread():
            ending.set()
            checked.wait(120)
        shutdown(pool, *args, **options)

    shutdown = ThreadPoolExecutor.shutdown
    with store.context() as context, ThreadPoolExecutor(1) as other:
        context.reporter = Pausing()
        future = other.submit(api.realise, context, api.Request([slow]))
        assert begun.wait(120)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(ThreadPoolExecutor, "shutdown", pause_in_shutdown)
            try:
                api.realise(context, api.Request([quick]))
            except Error as error:
                assert (script, error.reason) == ("false", "build-failed")
        (path,) = future.result()
    assert "file" in path.tree


def test_a_pool_cancels_its_own_work_and_what_that_began(empty_store):
    begun = threading.Barrier(3)

    def wait(_):
        begun.wait(120)
        context.sleep(600)

    with empty_store.context() as context:
        with thread_pools(1) as (pool,):
            future = pool.submit(map_threads, context, wait, [1, 2])
            begun.wait(120)
        assert isinstance(future.exception(), CancelledError)
        assert map_threads(context, str, [1, 2]) == ["1", "2"]
