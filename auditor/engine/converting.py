"""Any trace as one native file whose audit gives the same findings."""

from collections import Counter
from collections.abc import Iterator

import polars as pl

from auditor.core.wording import count
from auditor.engine.export import export_of
from auditor.events.store import Store
from auditor.events.table import NAME
from auditor.events.trace import Trace
from auditor.facts.ordering import order_events


class Conversion:
    """The counts and problems are complete once `parts` is exhausted."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.problems = trace.problems + trace.store.kept(Store.plan).problems
        self.skipped = Counter(trace.skipped)
        self.ops: Counter[str] = Counter()
        self.runs = 0

    def parts(self) -> Iterator[pl.DataFrame]:
        """The last event says what the source lacked, so that the copy can't pass for a whole log."""
        ready = None
        for part in map(self._in_one_file, map(export_of(self._trace.store).marked, self._trace.parts())):
            if part.height:
                if ready is not None:
                    yield ready
                ready = part
        if ready is not None:
            last = pl.int_range(pl.len()) == pl.len() - 1
            yield ready.with_columns(gap=pl.when(last).then(pl.lit(self.lack(), NAME)))

    def lack(self) -> str | None:
        """Why the trace can't be called clean, if anything."""
        reasons = [gap.missing for gap in self._trace.gaps if gap.inconclusive]
        if self.problems:
            reasons.append(f"The source of this trace had {count(len(self.problems), 'error')}")
        return ". ".join(dict.fromkeys(reasons)) or None

    def _in_one_file(self, events: pl.DataFrame) -> pl.DataFrame:
        """Left as they are, lines would order what several files didn't, and their clocks would seem one."""
        ordered = order_events(events)
        self.problems += ordered.problems
        self.skipped["events delivered twice"] += ordered.duplicates
        self.runs += ordered.events["run"].n_unique()
        self.ops.update(dict(ordered.events["op"].value_counts().sort("op").rows()))
        spread = pl.col("file").n_unique().over("run") > 1
        if len(self._trace.files) > 1:  # Runs that share keys are ordered by these clocks too.
            spread |= pl.col("ts").is_not_null() & pl.col("semantics").is_null()
        return ordered.events.with_columns(clock=pl.coalesce("clock", pl.when(spread).then("file")))
