"""What commands need to know about the terminal, if there is one."""

import os
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO

import click

from auditor.core.errors import AuditorError, Problem
from auditor.core.progress import Progress, silent
from auditor.core.terminal import printable
from auditor.reports.phrases import problem_lines
from auditor.reports.writing import Document, pieces_of

_QUIET_SECONDS = 1.0


def _at_terminal() -> bool:
    return sys.stdout is not None and sys.stdout.isatty()


def wants_colour() -> bool:
    return _at_terminal() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def text_width() -> int:
    return max(60, min(shutil.get_terminal_size().columns, 120)) if _at_terminal() else 110


def show(document: Document) -> None:
    """Write to standard output as UTF-8. A reader that leaves early, like `head`, changes no exit status."""
    with suppress(BrokenPipeError), standard_output() as stream:
        for piece in pieces_of(document):
            rest = memoryview(piece)
            while rest:  # An unbuffered stream may take only a part.
                rest = rest[stream.write(rest) :]


@contextmanager
def standard_output() -> Iterator[BinaryIO]:
    if sys.stdout is None:
        raise AuditorError("standard output is closed. To drop it, send it to /dev/null")
    try:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    except OSError as error:
        # Python flushes once more as it exits, and a second failure would change the status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise
        raise AuditorError(f"standard output can't be written ({error.strerror or error})") from error


def show_problems(problems: Sequence[Problem]) -> None:
    for line in problem_lines(problems):
        click.echo(f"error: {line}", err=True)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Progress on standard error, once work has turned out to be long, and only at a terminal."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield silent
        return
    from rich.console import Console
    from rich.progress import BarColumn, TextColumn, TimeElapsedColumn
    from rich.progress import Progress as Bar

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    bar = Bar(*columns, console=Console(stderr=True), transient=True)
    task, began = bar.add_task("", total=None), time.monotonic()
    with ExitStack() as stack:

        def advance(stage: str, done: int, total: int | None) -> None:
            bar.update(task, description=printable(stage), completed=done, total=total)
            if not bar.live.is_started and time.monotonic() - began > _QUIET_SECONDS:
                stack.enter_context(bar)

        yield advance
