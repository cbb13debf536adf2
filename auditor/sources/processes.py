"""Runs a function on many items in other processes, for readers that hold the interpreter's lock.

The workers are new interpreters. A fork would copy polars' threads in the middle of their work, and
`multiprocessing` would run the caller's script again.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain, groupby, islice
from queue import SimpleQueue
from typing import TypeVar

from auditor.core.errors import AuditorError
from auditor.sources.workers import map_on_threads

Item = TypeVar("Item")
Result = TypeVar("Result")

# Only these two ends of the pipes ever pickle, so nothing that a log holds is unpickled.
_WORKER = """
import gc, pickle, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
gc.disable()
sys.path[:] = sys.argv[1:]
while sys.stdin.buffer.peek(1):
    function, item = pickle.load(sys.stdin.buffer)
    result = function(item)
    sys.setrecursionlimit(4000)  # Pickling nested values takes more levels than parsing them did.
    pickle.dump(result, sys.stdout.buffer)
    sys.setrecursionlimit(1000)
    sys.stdout.buffer.flush()
    del function, item, result
    gc.collect(0)
"""


class Processes(ExitStack):
    """Workers that start when there is enough to do, and end with the `with` block."""

    def __init__(self, most: int) -> None:
        super().__init__()
        self._most, self._started = most, 0
        self._idle = SimpleQueue[subprocess.Popen[bytes]]()

    def map(
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        *,
        each: int,
        is_large: Callable[[Item], bool] = lambda item: False,
    ) -> Iterator[Result]:
        """The results in order. The function is one of a module's own, or a `partial` of one.

        It takes `each` items to pay for starting a process. One that `is_large` has the memory to itself.
        """
        for large, stretch in groupby(items, is_large):
            first = [] if large or self._most < 2 else list(islice(stretch, 2 * each))
            rest = chain(iter(first), stretch)  # noqa: B031
            if len(first) < 2 * each and (large or not self._started):
                for item in rest:
                    with collector_paused():
                        result = function(item)
                    del item
                    yield result
            else:
                del first
                # More threads than workers, so that none waits while a slow item holds up the order.
                yield from map_on_threads(
                    partial(self._run, function), self._grow(rest, each), 3 * self._most
                )

    def _grow(self, items: Iterator[Item], each: int) -> Iterator[Item]:
        for taken, item in enumerate(items):
            while self._started < min(self._most, 2 + taken // each):
                self._start()
            yield item

    def _start(self) -> None:
        worker = subprocess.Popen(
            [sys.executable, "-P", "-c", _WORKER, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        )
        self.enter_context(suppress(BrokenPipeError))  # From closing the pipe to one that has died.
        self.enter_context(worker)
        self.callback(worker.kill)
        self._idle.put(worker)
        self._started += 1

    def _run(self, function: Callable[[Item], Result], item: Item) -> Result:
        worker = self._idle.get()
        assert worker.stdin and worker.stdout
        try:
            pickle.dump((function, item), worker.stdin)
            worker.stdin.flush()
            result: Result = pickle.load(worker.stdout)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            raise AuditorError("a process that was reading logs has died. Try --jobs 1") from error
        finally:
            self._idle.put(worker)
        return result


@contextmanager
def collector_paused() -> Iterator[None]:
    """What is gathered is all kept, so looking through it for garbage again and again is time lost."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
