"""The `auditor` command."""

import gc
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

import click

from auditor.core.allocator import share_one_heap
from auditor.core.errors import AuditorError
from auditor.core.plugins import modules_of
from auditor.core.terminal import printable
from auditor.core.vocabulary import EXIT_STATUS

_OBJECTS_PER_COLLECTION = 200_000
_CRASHED = 70
_INTERRUPTED, _CLOSED_PIPE = 130, 141


class _Auditor(click.Group):
    """Python and click exit 1 on many kinds of trouble. Here 1 is only ever the verdict `violations`."""

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except AuditorError as error:
            _complain(f"error: {error}")
            ctx.exit(EXIT_STATUS["invalid"])
        except BrokenPipeError:
            ctx.exit(_CLOSED_PIPE)

    def __call__(self, args: Sequence[str] | None = None, **kwargs: Any) -> NoReturn:
        """Run as the process."""
        # Imports and findings make millions of objects and little garbage, so collecting often is wasted.
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        share_one_heap()
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # They would spin on each core, and get no work.
        stops: list[int] = []

        def unwind(number: int, frame: object) -> None:
            """Leave by an exception, so that drafts and temporary folders are removed."""
            signal.signal(number, signal.SIG_DFL)
            stops.append(128 + number)
            raise SystemExit(stops[0])

        for stop in signal.Signals:
            if stop.name in ("SIGTERM", "SIGHUP") and signal.getsignal(stop) == signal.SIG_DFL:
                signal.signal(stop, unwind)
        try:
            status = self.main(args, standalone_mode=False, **kwargs) or 0
        except BaseException as error:  # A panic in polars is no `Exception`.
            status = stops[0] if stops else _status_after(error)
        gc.freeze()  # Python would collect several times more on its way out.
        sys.exit(status)


def _status_after(error: BaseException) -> int:
    match error:
        case click.ClickException():
            with suppress(OSError):
                error.show()
            return EXIT_STATUS["invalid"]
        case click.Abort(__cause__=KeyboardInterrupt()) | KeyboardInterrupt():
            _complain("interrupted")
            return _INTERRUPTED
        case SystemExit(code=0):  # Shell completion.
            return 0
        case MemoryError():
            _complain("error: out of memory. Give a --memory-limit below what the machine has free")
            return EXIT_STATUS["invalid"]
        case OSError():
            _complain(f"error: {error}")
            return EXIT_STATUS["invalid"]
    _complain("".join(traceback.format_exception(error)))
    _complain("error: this is a bug in auditor, and no verdict on the logs. Please report the lines above")
    return _CRASHED


def _complain(text: str) -> None:
    with suppress(OSError):
        click.echo("\n".join(map(printable, text.split("\n"))), err=True)


@click.group(
    cls=_Auditor,
    commands=[module.command for module in modules_of("auditor.cli.commands")],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="trace-auditor")
def main() -> None:
    """Prove from exported logs whether speculative multi-agent runs corrupted shared state."""
