"""Runs a function on many items, on threads or on a Dask cluster, and gives the results in order."""

import os
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from operator import methodcaller
from typing import Any, TypeAlias, TypeVar

from auditor.core.errors import AuditorError, require_extra
from auditor.core.lazy import lazy

Future: TypeAlias = Any
Item = TypeVar("Item")
Result = TypeVar("Result")

_LARGE_GRAPH = "distributed.admin.large-graph-warning-threshold"
_CONNECT_SECONDS = 10
_WORKERS_CLIENT = ContextVar[Any]("client", default=None)


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_on_threads(
    function: Callable[[Item], Result], items: Iterable[Item], most: int | None = None, ahead: int = 0
) -> Iterator[Result]:
    """For work that is mostly polars' or numpy's, which let go of the interpreter's lock.

    With `ahead`, that many results may wait for a slow one.
    """
    threads = most or cores()
    pool = ThreadPoolExecutor(threads)
    try:
        futures = (pool.submit(function, item) for item in items)
        yield from map(methodcaller("result"), _ahead(futures, lambda: max(threads, ahead)))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def map_on_cluster(
    function: Callable[[Item], Result], items: Iterable[Item], address: str
) -> Iterator[Result]:
    """Each item travels inside its task, so the scheduler can run that task again if a worker dies."""
    cluster = Cluster(address)
    return cluster.results(cluster.submit(function, item) for item in items)


class Cluster:
    """A connection, which is made when it is first used and closed when it is dropped."""

    def __init__(self, address: str) -> None:
        self.address = address
        if client := _WORKERS_CLIENT.get():
            self.__dict__["_client"] = client

    def __reduce__(self) -> tuple[Any, ...]:
        return Cluster, (self.address,)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        """The function gets the result of each argument that is a future."""
        with self._explained(), require_extra("dask", "cluster").config.set({_LARGE_GRAPH: "1TB"}):
            return self._client.submit(function, *arguments, pure=False)

    def adopt(self, future: Future) -> Future:
        """A future that another process made, and still holds."""
        return type(future)(future.key, self._client)

    def result(self, future: Future) -> Any:
        with self._explained():
            return future.result()

    def results(self, futures: Iterable[Future]) -> Iterator[Any]:
        """In order. `futures` should submit each as it is asked for."""
        return map(self.result, _ahead(futures, lambda: 2 * self._threads()))

    def _threads(self) -> int:
        with self._explained():
            return sum(self._client.nthreads().values())

    @lazy
    def _client(self) -> Any:
        distributed = require_extra("distributed", "cluster")
        try:
            client = distributed.Client(self.address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise AuditorError(
                f"can't reach a Dask scheduler at {self.address}: {error}. Check the address"
            ) from error
        weakref.finalize(self, client.close)
        client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
        return client

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """The client keeps a task's exception, whose traceback would keep this connection open for good."""
        distributed = require_extra("distributed", "cluster")
        try:
            yield
        except AuditorError as error:
            raise AuditorError(*error.args) from error.with_traceback(None)
        except (distributed.KilledWorker, CancelledError, OSError, ImportError, RuntimeError) as error:
            raise AuditorError(
                f"the cluster at {self.address} could not finish: {str(error) or type(error).__name__}. "
                "Check that it has workers with enough memory, and this version of auditor on every machine"
            ) from error.with_traceback(None)


@contextmanager
def coordinating(address: str) -> Iterator[Cluster]:
    """For a task that waits for others: it gives up its thread, and uses its worker's connection."""
    with require_extra("distributed", "cluster").worker_client() as client:
        before = _WORKERS_CLIENT.set(client)
        try:
            yield Cluster(address)
        finally:
            _WORKERS_CLIENT.reset(before)


def _ahead(futures: Iterable[Future], most: Callable[[], int]) -> Iterator[Future]:
    """Only a few are under way at once, which bounds the memory."""
    pending: deque[Future] = deque()
    for future in futures:
        pending.append(future)
        while len(pending) > most():
            yield pending.popleft()
    while pending:
        yield pending.popleft()
