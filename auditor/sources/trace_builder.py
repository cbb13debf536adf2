"""Batches to a trace: names the runs that their logs didn't, and keeps the list of problems short."""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl
from msgspec.structs import replace

from auditor.config import Config
from auditor.core.errors import Problem
from auditor.core.fields import FIELD_BY_NAME
from auditor.core.report import Gap
from auditor.core.wording import count, listing
from auditor.events.batch import Batch
from auditor.events.store import Store, Table
from auditor.events.trace import Trace

_PROBLEMS_PER_FILE = 20
_SKIP_REASONS = 50
_MOST_GAPS = 100
_ONE_RUN = "run"


@dataclass
class Notes:
    """All that the builder needs to know of a batch, whose events may be on another machine."""

    rest: Batch
    """Without the events."""
    source_gaps: set[str] = field(default_factory=set)
    files_with_run: set[str] = field(default_factory=set)
    first_line_without_run: dict[str, int] = field(default_factory=dict)


def noted(batch: Batch, run_names: dict[str, str]) -> tuple[Notes, pl.DataFrame]:
    """Also gives the events, each with a run."""
    events, notes = batch.events, Notes(Batch(pl.DataFrame(), batch.problems, batch.gaps, batch.skipped))
    if events.is_empty():
        return notes, events
    if "gap" in events.columns:
        notes.source_gaps.update(events["gap"].drop_nulls().unique())
    if "run" not in events.columns:
        events = events.with_columns(run=pl.lit(None, pl.String))
    unnamed = events["run"].is_null()
    notes.files_with_run.update(events["file"].filter(~unnamed).rle().struct.field("value"))
    if not unnamed.any():
        return notes, events
    starts = events.filter(unnamed).group_by("file", maintain_order=True).agg(pl.col("line").min())
    notes.first_line_without_run.update(starts.iter_rows())
    names = {file: run_names[file] for file in starts["file"]}
    named_after = pl.col("file").cast(pl.String).replace_strict(names, default=None)
    return notes, events.with_columns(
        pl.col("run").cast(pl.String).fill_null(named_after), run_is_file=unnamed
    )


class TraceBuilder:
    def __init__(self, store: Store, run_names: dict[str, str], config: Config) -> None:
        one_run = config.runs == "one-run" and len(run_names) > 1
        self.run_names = dict.fromkeys(run_names, _ONE_RUN) if one_run else run_names
        """The name that each file's events get if they have no `run`."""
        self._config = config
        self._store = store
        self._problems: list[Problem] = []
        self._problem_counts = Counter[str]()
        self._gaps = Counter[Gap]()
        self._source_gaps: set[str] = set()
        self._skipped = Counter[str]()
        self._files_with_run: set[str] = set()
        self._first_line_without_run: dict[str, int] = {}

    def add(self, notes: Notes, table: Table) -> None:
        batch = notes.rest
        for problem in batch.problems:
            self._problem_counts[problem.file] += 1
            if self._problem_counts[problem.file] <= _PROBLEMS_PER_FILE:
                self._problems.append(problem)
        for gap in batch.gaps:
            kind = replace(gap, count=0)
            if kind not in self._gaps and len(self._gaps) >= _MOST_GAPS:
                kind = Gap(
                    "More is missing than is listed", "Fix the rest first", inconclusive=gap.inconclusive
                )
            self._gaps[kind] += gap.count
        for reason, number in batch.skipped.items():
            has_room = reason in self._skipped or len(self._skipped) < _SKIP_REASONS
            self._skipped[reason if has_room else "other reasons"] += number
        self._source_gaps |= notes.source_gaps
        self._files_with_run |= notes.files_with_run
        for file, line in notes.first_line_without_run.items():
            self._first_line_without_run.setdefault(file, line)
        self._store.put(table)

    def trace(self) -> Trace:
        unlisted = [
            Problem(
                file,
                None,
                f"{count(total - _PROBLEMS_PER_FILE, 'more problem')} like those",
                "Fix those first",
            )
            for file, total in self._problem_counts.items()
            if total > _PROBLEMS_PER_FILE
        ]
        problems = self._problems + unlisted + self._refuse_ambiguous_runs()
        unseen = [
            Gap(f"no event has {path}, which is mapped to {name}", "Check it under [fields]")
            for name, path in sorted(self._config.fields.items())
            if path and not self._has(name)
        ]
        fix = "Repair the source and convert it again"
        gaps = [replace(gap, count=number) for gap, number in self._gaps.items()] + unseen
        gaps += [Gap(gap, fix, inconclusive=True) for gap in sorted(self._source_gaps)]
        return Trace(self._store, problems, gaps, dict(self._skipped), list(self.run_names))

    def _has(self, name: str) -> bool:
        if name == "run":
            return bool(self._files_with_run)
        return not self._store.columns.isdisjoint({FIELD_BY_NAME[name].column, f"{name}_name"})

    def _refuse_ambiguous_runs(self) -> list[Problem]:
        """Events that were put in the wrong run would hide conflicts or invent them."""
        if self._config.runs is not None:
            return []
        lines = self._first_line_without_run
        refused = [file for file in lines if file in self._files_with_run]
        cause = "this event has no run, though others in the file have"
        fix = (
            "Give every event a run, or pass --run-per-file to audit those without one as a run of their own"
        )
        problems = [Problem(file, lines[file], cause, fix) for file in refused]
        if len(whole := [file for file in lines if file not in self._files_with_run]) > 1:
            cause = f"{listing(whole, 3)} have no run field, so they may be one run or several"
            fix = "Pass --one-run if they share state (a log per agent), or --run-per-file if they don't"
            problems.append(Problem(whole[0], None, cause, fix))
            refused += whole
        self._store.leave_out([self.run_names[file] for file in refused])
        return problems
