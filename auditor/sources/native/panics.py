"""polars panics on some damaged files, and Rust prints that on standard error before Python can catch it."""

import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import polars as pl

_STDERR = 2


@contextmanager
def unprinted_panics() -> Iterator[None]:
    """Holds standard error back, and passes it on unless polars panicked."""
    with ExitStack() as stack:
        real = None
        # Threads would undo each other's work, and with no standard error its number may be a log's.
        if sys.__stderr__ and threading.current_thread() is threading.main_thread():
            with suppress(OSError):
                held = stack.enter_context(tempfile.TemporaryFile(buffering=0))
                real = stack.enter_context(os.fdopen(os.dup(_STDERR), "wb", buffering=0))
                os.dup2(held.fileno(), _STDERR)
        if real is None:
            yield
            return
        try:
            yield
        except pl.exceptions.PanicException:
            held.truncate(0)
            raise
        finally:
            os.dup2(real.fileno(), _STDERR)
            held.seek(0)
            with suppress(OSError):
                real.write(held.read())
