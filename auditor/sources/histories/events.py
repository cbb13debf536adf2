"""What the history formats share: a file is one run, and is audited whole or not at all."""

import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import IO, TypeVar

import polars as pl

from auditor.config import Config
from auditor.config.memory import usable_memory
from auditor.core.errors import Problem
from auditor.core.vocabulary import Semantics
from auditor.events.batch import Batch
from auditor.events.table import SCHEMA, conform
from auditor.sources.shortage import more_than_the_limit, raise_the_limit
from auditor.sources.source import Input

Part = TypeVar("Part")

CHUNK_CHARACTERS = 1 << 21
EVENT_BYTES = 350
"""At the peak of reading or of the search for an order, beside the event's value."""


class BadHistory(Exception):
    """With a record missing, reads of what it wrote would look impossible. So nothing is audited."""

    def __init__(self, line: int | None, cause: str, fix: str) -> None:
        self.line, self.cause, self.fix = line, cause, fix


@dataclass(frozen=True)
class History:
    events: pl.DataFrame
    """Less the columns that are the same for the whole file."""
    semantics: Semantics
    skipped: dict[str, int] = field(default_factory=dict)
    cut_at: int | None = None
    """The line of an unfinished last record. All before it is a history of its own."""


def history_batch(file: Input, read: Callable[[IO[str]], History]) -> Batch:
    try:
        with io.TextIOWrapper(file.open(), "utf-8", "backslashreplace") as text:
            history = read(text)
    except BadHistory as bad:
        cause = f"{bad.cause}, so this history was not audited"
        return Batch(problems=[Problem(file.name, bad.line, cause, bad.fix)])
    constants = {"run": file.run_name, "run_is_file": True, "file": file.name, "semantics": history.semantics}
    events = history.events.with_columns(
        pl.lit(value, SCHEMA[name]).alias(name) for name, value in constants.items()
    )
    problems = []
    if history.cut_at is not None:
        cause = "what begins here never ends, so only the operations before it were audited"
        problems.append(
            Problem(file.name, history.cut_at, cause, "Close its brackets, or save the file again")
        )
    skipped = {reason: count for reason, count in history.skipped.items() if count}
    return Batch(conform(events), problems, skipped=skipped)


def gather(parts: Iterable[Part], need: Callable[[Part], int], config: Config) -> list[Part]:
    """Once they need more bytes than the limit leaves, the rest is only measured, to tell what would do."""
    kept, size, room = [], 0, usable_memory(config)
    for part in parts:
        kept.append(part)
        if (size := size + need(part)) > room:
            kept.clear()
    if size > room:
        raise BadHistory(None, f"its transactions need {more_than_the_limit(config)}", raise_the_limit(size))
    return kept


def refuse(bad: pl.DataFrame, cause: str, fix: str) -> None:
    """Stop at the first of these rows, if there are any."""
    if bad.height:
        raise BadHistory(bad["line"][0], cause, fix)
