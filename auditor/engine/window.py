"""Chooses the runs that are reported. Those that share keys with them are audited too, as their context."""

import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import chain

import polars as pl

from auditor.agents.coverage import CUT
from auditor.config import Config
from auditor.core.errors import AuditorError
from auditor.core.report import Finding, Gap
from auditor.engine.coverage import Tally
from auditor.engine.hashes import Hashes
from auditor.engine.outcome import Outcome
from auditor.events.table import SCHEMA
from auditor.events.trace import Trace

_SECONDS = {"m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_OUTCOMES = ["commit", "merge", "rollback", "diverge"]
_CUTS = CUT.format("start"), CUT.format("end")
"""Gaps of one run each, which is their `fix`."""
_EARLIEST, _LATEST = -(1 << 63), (1 << 63) - 1


@dataclass(frozen=True)
class Window:
    """From `since` up to but not including `until`, in nanoseconds since 1970."""

    since: int
    until: int

    @classmethod
    def of(cls, config: Config) -> "Window | None":
        if config.since is None and config.until is None:
            return None
        window = cls(
            _EARLIEST if config.since is None else _moment("since", config.since),
            _LATEST if config.until is None else _moment("until", config.until),
        )
        if window.since >= window.until:
            raise AuditorError(f"since ({config.since}) is not before until ({config.until}). Swap them")
        return window

    def misses(self, start: pl.Expr, end: pl.Expr) -> pl.Expr:
        return ((end < self.since) | (start >= self.until)).fill_null(False)

    def relevant(self, events: pl.DataFrame) -> pl.DataFrame:
        """Of these whole scopes, those with a chosen run. What the others lack is no gap in the report."""
        ts = pl.col("ts")
        is_chosen = events.select(~self.misses(ts.min(), ts.max()).over("run")).to_series()
        if is_chosen.all():
            return events
        chosen_scopes = events["scope"].filter(is_chosen).drop_nulls().unique()
        return events.filter(is_chosen | events["scope"].is_in(chosen_scopes.implode()))


class ChosenRuns:
    """Those that overlap the window.

    A run that crosses midnight is in both days. In only one, a fault on its other side could be missed.
    """

    def __init__(self, window: Window, trace: Trace) -> None:
        runs = _spans(trace)
        is_outside = window.misses(pl.col("start"), pl.col("end"))
        self.context = runs.filter(is_outside)["run"]
        """The names of the others."""
        self._window, self._outside = window, Hashes(self.context)
        self._chosen = runs.filter(~is_outside).drop("run")

    def narrow(self, outcome: Outcome) -> Outcome:
        outside = self._outside
        outcome.findings = [
            each for each in outcome.findings if each.run not in outside or _last_run(each) not in outside
        ]
        outcome.suspects = [each for each in outcome.suspects if each.run not in outside]
        outcome.levels = [each for each in outcome.levels if each.run not in outside]
        gaps = outcome.tally.gaps
        outcome.tally.gaps = [each for each in gaps if each.missing not in _CUTS or each.fix not in outside]
        return outcome

    def recount(self, tally: Tally) -> None:
        chosen = self._chosen
        tally.runs = min(tally.runs, chosen.height)
        tally.events = min(tally.events, int(chosen["events"].sum()))
        tally.idle_runs = min(tally.idle_runs, tally.runs, chosen.height - int(chosen["is_busy"].sum()))
        start, end = chosen.select(pl.col("start").min(), pl.col("end").max()).row(0)
        tally.start = None if start is None else max(start, self._window.since)
        tally.end = None if end is None else min(end, self._window.until)
        tally.skipped["runs outside the chosen times, which are only context"] += len(self.context)
        if chosen.is_empty():
            fix = "Check --since and --until. A time without a zone is in UTC"
            tally.gaps.append(Gap("no run falls within the chosen times", fix, inconclusive=True))
        elif untimed := chosen["start"].null_count():
            missing = "runs have no times, and so are reported whatever the chosen times"
            tally.gaps.append(Gap(missing, "Log a `ts` on events", count=untimed))


def _spans(trace: Trace) -> pl.DataFrame:
    """Each run's first and last time, its number of events, and whether it has both work and an outcome."""
    ts, op = pl.col("ts"), pl.col("op").cast(pl.String)
    nothing = SCHEMA.to_frame().select("run", "ts", "op", "key")
    pieces = [
        table.with_columns(
            pl.lit(None, SCHEMA[name]).alias(name) for name in ("ts", "key") if name not in table
        )
        .group_by("run")
        .agg(
            start=ts.min(),
            end=ts.max(),
            events=pl.len(),
            works=pl.col("key").count(),
            ends=op.is_in(_OUTCOMES).sum(),
        )
        .cast({"run": pl.String})
        for table in chain([nothing], trace.store.tables(nothing.columns))
    ]
    is_busy = (pl.col("works").sum() > 0) & (pl.col("ends").sum() > 0)
    totals = pl.col("start").min(), pl.col("end").max(), pl.col("events").sum()
    return pl.concat(pieces).group_by("run").agg(*totals, is_busy=is_busy)


def _last_run(finding: Finding) -> str:
    """A fault that began in an earlier run belongs to the run that completed it, too."""
    last = max(finding.evidence, key=lambda event: event.ts or _EARLIEST, default=None)
    return last.run if last else finding.run


def _moment(setting: str, text: str) -> int:
    if ago := re.fullmatch(r"(\d{1,6}) *([mhdw])", text.strip().lower()):
        return max(_EARLIEST, time.time_ns() - int(ago[1]) * _SECONDS[ago[2]] * 10**9)
    try:
        moment = datetime.fromisoformat(text.strip().upper().removesuffix(" UTC"))
    except ValueError:
        raise AuditorError(
            f"{setting}: {text!r} is not a time. Write it like 2026-03-02, 2026-03-02T06:00+01:00, "
            "or 24h or 7d for so long ago"
        ) from None
    elapsed = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.fromtimestamp(0, UTC)
    return min(max(elapsed // timedelta(microseconds=1) * 1000, _EARLIEST), _LATEST)
