"""The functions that run on a Dask worker, with that worker's own settings and store."""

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
from store.build.build_missing_paths import make_all
from store.cache.errors import CacheError
from store.cache.transfer.pull import pull_paths
from store.cache.transfer.push import push_builds
from store.cache.transfer.source_downloads import pull_sources
from store.cluster.binary_cache_settings import key_ids, with_cache
from store.cluster.messages import PROTOCOL, BuildRequest, Progress, Resources, Result
from store.cluster.prepare_build_for_worker import unpack
from store.context import Context
from store.progress import Reporter
from store.schedule.estimate_build_resources import memory_budget
from store.settings import load_settings
from store.stage.build_log import BuildError

_REPORT_SECONDS = 0.5
# Dask's scheduler keeps the last thousand messages.
_LOG_BYTES = 1 << 15


async def register(protocol: int, dask_worker: Any) -> tuple[Resources, str, list[str]] | str:
    """Declare this worker's resources and return them with its keys, or say why it can't build."""
    if protocol != PROTOCOL:
        return "it has another release of store; install the same on all machines"
    try:
        settings = with_cache(load_settings())
        signer, trusted = key_ids(settings)
    except Error as error:
        return f"{error.message}; {error.hint}"
    memory = memory_budget(settings)
    share = Resources(
        min(dask_worker.state.nthreads, settings.jobs),
        min(dask_worker.memory_manager.memory_limit or memory, memory),
    )
    await dask_worker.set_resources(**share.for_dask())
    return share, signer, trusted


def build(request: BuildRequest) -> Result:
    """On a Dask worker, pull a package's dependencies, build it, and push it to the cache."""
    settings = msgspec.structs.replace(
        with_cache(load_settings()),
        jobs=request.share.cores,
        memory=f"{request.share.memory / 1000:.3f}k",
        weakened=request.weakened,
        keep_going=False,
    )
    relay, failure = _Relay(request), None
    who = f"worker {get_worker().name} on {socket.gethostname()}"
    with Context(settings, relay) as context:
        log_file = context.store.log_file(request.step.path)
        try:
            with relay.reporting(context):
                _make(context, request)
        except Error as error:
            failure = BuildError(error.reason, f"{who}: {error.message}", error.hint)
            failure.cause = getattr(error, "cause", "")
        except OSError as error:
            problem = f"{who}: {request.step.name}: {error}"
            failure = BuildError("worker", problem, "fix that on the worker")
    log = zstandard.compress(disk.read_bytes(log_file)) if os.path.exists(log_file) else b""
    return Result(relay.take(), log, log_file, failure)


def _make(context: Context, request: BuildRequest) -> None:
    step, store = request.step, context.store
    # A worker that died may have pushed it first.
    with contextlib.suppress(CacheError):
        pull_paths(context, [step.path])
    if (path := store.acquire(step.path)) is None:
        needs = step.needs()
        pull_paths(context, [*(need.path for need in needs), *filter(None, [request.inputs])])
        made = {need: found for need in needs if (found := store.acquire(need.path))}
        if request.inputs and (inputs := store.acquire(request.inputs)):
            step = unpack(step, inputs)
        pull_sources(context, [step])
        make_all(context, [step], made, request.options)
        path = made[step]
    push_builds(context, [path])


class _Relay(Reporter):
    """Collects a build's messages and log on a worker, and sends them to the waiting command."""

    def __init__(self, request: BuildRequest) -> None:
        self._request = request
        self._progress = Progress(request.key)
        self._mutex = threading.Lock()

    def event(self, subject: str, text: str) -> None:
        if subject == self._request.step.name:
            self._add(subject, text)

    def warn(self, text: str) -> None:
        self._add("", text)

    def update(self, subject: str, text: str) -> None:
        self._progress.state = text if subject == self._request.step.name else f"{subject}: {text}"

    def take(self) -> Progress:
        with self._mutex:
            progress, self._progress = self._progress, Progress(self._request.key)
        return progress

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
            self._progress.lines.append((subject, text))

    def _report(self, worker: Any, context: Context, ended: threading.Event) -> None:
        request, offset = self._request, 0
        while not ended.wait(_REPORT_SECONDS):
            # Dask can't stop a thread. It marks a task that no client wants any more.
            task = worker.state.tasks.get(request.key)
            if not task or task.state == "cancelled" or worker.status.name.startswith("clos"):
                context.cancelled.set()
                continue
            progress = self.take()
            with (
                contextlib.suppress(FileNotFoundError),
                open(context.store.log_file(request.step.path), "rb") as log,
            ):
                # A retry starts the log again.
                progress.log_offset = offset if offset <= os.fstat(log.fileno()).st_size else 0
                progress.log = os.pread(log.fileno(), _LOG_BYTES, progress.log_offset)
                offset = progress.log_offset + len(progress.log)
            if progress.lines or progress.state or progress.log:
                worker.log_event(request.topic, _encoded(progress))


def _encoded(progress: Progress) -> bytes:
    """Return `progress` as MessagePack, with any bytes that are not UTF-8 replaced."""
    progress.lines = [(subject, _text(text)) for subject, text in progress.lines]
    progress.state = _text(progress.state)
    return msgspec.msgpack.encode(progress)


def _text(text: str) -> str:
    return text.encode(errors="replace").decode()
