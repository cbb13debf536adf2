"""LangGraph checkpoints, from the SQLite and Postgres savers."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from auditor.config import Config
from auditor.events.batch import Batch
from auditor.sources.source import Input, Source

if TYPE_CHECKING:
    from auditor.sources.otel.spans import Span


def is_postgres(file: Input) -> bool:
    scheme, is_url, _ = file.location.lower().partition("://")
    return bool(is_url) and scheme.partition("+")[0] in ("postgresql", "postgres")


def _recognises(file: Input) -> bool:
    return is_postgres(file) or file.head.startswith(b"SQLite format 3\x00")


def _holds_events(file: Input, config: Config) -> bool:
    from auditor.sources.langgraph.sqlite import may_hold_checkpoints

    return may_hold_checkpoints(file)


def _read_together(files: list[Input], config: Config) -> Iterator[Batch]:
    from auditor.sources.langgraph.reading import read_databases

    return read_databases(files, config)


def tool_spans(files: list[Input], config: Config) -> Iterator["Span"]:
    """The calls of tools in the threads' messages, whether they are mapped or not."""
    from auditor.sources.imported import ImportDiagnostics
    from auditor.sources.inputs import UnreadableError
    from auditor.sources.langgraph.reading import read_spans

    diagnostics = ImportDiagnostics()
    yield from read_spans(files, config, diagnostics)
    if diagnostics.problems:
        raise UnreadableError(diagnostics.problems[0])


SOURCES = (
    Source(
        "langgraph",
        _recognises,
        lambda file, config: _read_together([file], config),
        suffixes=(".sqlite", ".sqlite3", ".db"),
        priority=20,
        read_together=_read_together,
        holds_events=_holds_events,
        repeats_calls_of="otel",
    ),
)
