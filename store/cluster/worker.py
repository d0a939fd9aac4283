"""What runs on a Dask worker, with that worker's own settings and store."""

import contextlib
import os
import socket
import threading
from collections.abc import Iterator
from typing import Any

import msgspec
import zstandard
from distributed import get_worker

from derivations.errors import Error
from store.base import disk
from store.base.disk import loosen_umask
from store.build.costs import memory_budget
from store.build.schedule import make_all
from store.cache.errors import CacheError
from store.cache.pull import pull_paths
from store.cache.push import push_paths
from store.cache.sources import pull_sources
from store.cluster.access import key_ids, with_cache
from store.cluster.messages import PROTOCOL, Failure, News, Order, Result, Share
from store.cluster.shipping import unpack
from store.context import Context
from store.progress import Reporter
from store.settings import load_settings

_NEWS_SECONDS = 0.5
# Dask's scheduler keeps the last thousand messages.
_LOG_BYTES = 1 << 15


async def enlist(protocol: int, dask_worker: Any) -> tuple[Share, str, list[str]] | str:
    """Declare this worker's resources and return them with its keys, or say why it can't build."""
    if protocol != PROTOCOL:
        return "it has another release of store; install the same on all machines"
    try:
        settings = with_cache(load_settings())
        signer, trusted = key_ids(settings)
    except Error as error:
        return f"{error.message}; {error.hint}"
    loosen_umask()
    memory = memory_budget(settings)
    share = Share(
        min(dask_worker.state.nthreads, settings.jobs),
        min(dask_worker.memory_manager.memory_limit or memory, memory),
    )
    await dask_worker.set_resources(**share.resources())
    return share, signer, trusted


def build(order: Order) -> Result:
    """Pull what the step needs, make it, and push it."""
    settings = msgspec.structs.replace(
        with_cache(load_settings()),
        jobs=order.share.cores,
        memory=f"{order.share.memory / 1000:.3f}k",
        weakened=order.weakened,
        keep_going=False,
    )
    relay, failure = _Relay(order), None
    name = f"{get_worker().name} on {socket.gethostname()}"
    with Context(settings, relay) as context:
        log_file = context.store.log_file(order.step.path)
        try:
            with relay.reporting(context):
                _make(context, order)
        except Error as error:
            failure = Failure(error.reason, error.message, error.hint, getattr(error, "cause", ""))
        except OSError as error:
            failure = Failure("worker", f"{order.step.name}: {error}", "fix that on the worker")
    log = zstandard.compress(disk.read_bytes(log_file)) if os.path.exists(log_file) else b""
    return Result(name, relay.take(), log, log_file, failure)


def _make(context: Context, order: Order) -> None:
    step, store = order.step, context.store
    # A worker that died may have pushed it first.
    with contextlib.suppress(CacheError):
        pull_paths(context, [step.path])
    if (path := store.use(step.path)) is None:
        needs = step.needs()
        pull_paths(context, [*(need.path for need in needs), *filter(None, [order.inputs])])
        made = {need: found for need in needs if (found := store.use(need.path))}
        if order.inputs and (inputs := store.use(order.inputs)):
            step = unpack(step, inputs)
        pull_sources(context, [step])
        make_all(context, [step], made, order.options)
        path = made[step]
    push_paths(context, [path])


class _Relay(Reporter):
    """Gathers what a build says, for the command that ordered it."""

    def __init__(self, order: Order) -> None:
        self._order = order
        self._news = News(order.key)
        self._mutex = threading.Lock()

    def event(self, subject: str, text: str) -> None:
        if subject == self._order.step.name:
            self._add(subject, text)

    def warn(self, text: str) -> None:
        self._add("", text)

    def update(self, subject: str, text: str) -> None:
        self._news.state = text if subject == self._order.step.name else f"{subject}: {text}"

    def take(self) -> News:
        with self._mutex:
            news, self._news = self._news, News(self._order.key)
        return news

    @contextlib.contextmanager
    def reporting(self, context: Context) -> Iterator[None]:
        ended = threading.Event()
        thread = threading.Thread(target=self._report, args=(get_worker(), context, ended))
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    def _add(self, subject: str, text: str) -> None:
        with self._mutex:
            self._news.lines.append((subject, text))

    def _report(self, worker: Any, context: Context, ended: threading.Event) -> None:
        order, offset = self._order, 0
        while not ended.wait(_NEWS_SECONDS):
            # Dask can't stop a thread. It marks a task that no client wants any more.
            task = worker.state.tasks.get(order.key)
            if not task or task.state == "cancelled" or worker.status.name.startswith("clos"):
                context.cancelled.set()
                continue
            news = self.take()
            with (
                contextlib.suppress(FileNotFoundError),
                open(context.store.log_file(order.step.path), "rb") as log,
            ):
                # A retry starts the log again.
                news.log_offset = offset if offset <= os.fstat(log.fileno()).st_size else 0
                news.log = os.pread(log.fileno(), _LOG_BYTES, news.log_offset)
                offset = news.log_offset + len(news.log)
            if news.lines or news.state or news.log:
                worker.log_event(order.topic, _encoded(news))


def _encoded(news: News) -> bytes:
    """Encode it, replacing the bytes of file names that are not UTF-8."""
    news.lines = [(subject, _text(text)) for subject, text in news.lines]
    news.state = _text(news.state)
    return msgspec.msgpack.encode(news)


def _text(text: str) -> str:
    return text.encode(errors="replace").decode()
