"""All the events of an audit, and what there is to say about the input that they came from."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import polars as pl

from auditor.core.errors import Problem
from auditor.core.report import Gap
from auditor.events.store import Store
from auditor.events.table import CONTEXT

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Trace:
    """Valid events, in memory or spilled to disk. Every table that it gives has all the event columns."""

    store: Store = field(repr=False)
    problems: list[Problem] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    skipped: dict[str, int] = field(default_factory=dict)
    """Records and files that gave no event, counted by reason."""
    files: list[str] = field(default_factory=list)
    surveys: dict[bytes, Any] = field(default_factory=dict, repr=False, compare=False)
    """Kept by `auditor.engine.scopes`, by the settings that they were made with."""

    @classmethod
    def of(cls, events: pl.DataFrame) -> "Trace":
        """A trace of valid events, which have the table's columns or some of them."""
        store = Store()
        store.add(events)
        return cls(store)

    @property
    def height(self) -> int:
        """The number of events."""
        return self.store.height

    @property
    def spilled(self) -> bool:
        """Whether the events are on a cluster, or on disk as they didn't fit in memory."""
        return self.store.spilled

    def parts(self) -> Iterator[pl.DataFrame]:
        """Tables of whole runs, each small enough to audit. A run's rows are in file order."""
        return self.store.parts(self.store.kept(Store.plan))

    def select(self, runs: Iterable[str]) -> pl.DataFrame:
        """The events of these runs. Each call looks through the whole trace."""
        return self.store.select(list(runs))

    def to_arrow(self) -> "pa.Table":
        """Every event, in file order and all in memory."""
        return self.store.select(None).drop(*CONTEXT).to_arrow()
