"""A run as far as it was logged at some moment, and what the rules would find if it went on in some way."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np
import polars as pl

from auditor.advice.answers import Reason
from auditor.agents.facts import AgentFacts
from auditor.columns.arrays import NONE, Ints, Mask
from auditor.core.vocabulary import Op
from auditor.engine.evidence import as_seen_from, evidence
from auditor.events.table import conform
from auditor.facts.branches import derive_branches
from auditor.facts.log import Log
from auditor.rules.rule import Detector, Hits

Column = TypeVar("Column", Ints, Mask)


class RunPrefix:
    """The events of a run, and of those that share its keys, up to `last`, and one more, `now`, that stands
    for whatever is done next.
    """

    def __init__(self, run: AgentFacts, name: str, last: int) -> None:
        self.now, self._run = last + 1, name
        events = run.log.events
        blank = events[last].select(
            "run", "scope", "ts", "file", "line", branch=pl.lit(""), op=pl.lit("diverge")
        )
        events = pl.concat([events.head(self.now), conform(blank)])
        self.log = log = Log(
            events, np.append(run.log.by_clock[: self.now], run.log.by_clock[last]), run.log.config
        )
        self.branches = derive_branches(log)
        self.branch = self.branches.of_event
        self.facts = AgentFacts(log, self.branches)

    def if_kept(self, branch: int, into: int, unjudged: Ints | None = None) -> AgentFacts:
        """The run if the branch is kept now, by a merge `into` another unless that is `NONE`.

        The rules needn't find out whether the `unjudged` reads are stale, which is most of their work.
        """
        branches = self.branches
        # A finished log calls a branch kept if it merged a helper. In a live one it may yet lose.
        chosen = branches.having(self.log.rows(Op.COMMIT, Op.SELECT)) | (branches.parent == NONE)
        kept = replace(
            branches,
            chosen=_changed(branches.chosen & chosen, branch, True),
            last=_changed(branches.last, branch, self.now),
        )
        if into != NONE:
            kept = replace(
                kept,
                merged_at=_changed(branches.merged_at, branch, self.now),
                merged_into=_changed(branches.merged_into, branch, into),
            )
        return self.facts.supposing(kept, unjudged)

    def if_rolled_back(self, branch: int) -> AgentFacts:
        at = self.branches.first_rollback
        return self.facts.supposing(
            replace(self.branches, first_rollback=_changed(at, branch, min(at[branch], self.now)))
        )

    def reasons(self, story: str, **roles: Ints) -> list[Reason]:
        """A reason for each row of events, less those that read the same. `story` is a format string."""
        table = np.stack(list(roles.values()), axis=1)
        events = evidence(self.facts, table.ravel())
        told: dict[str, Reason] = {}
        for start in range(0, len(events), len(roles)):
            cast = events[start : start + len(roles)]
            text = story.format_map(
                {role: as_seen_from(self._run, event) for role, event in zip(roles, cast, strict=True)}
            )
            told.setdefault(text, Reason(text, sorted(cast, key=lambda event: event.position)))
        return list(told.values())


def hits_of(run: AgentFacts, *detectors: Detector[AgentFacts]) -> Iterator[dict[str, Ints]]:
    """The events behind what these rules find, by role."""
    for detector in detectors:
        for hits in detector.find(run):
            if isinstance(hits, Hits):
                yield {role: rows for role, (rows, _) in hits.evidence.items()}


def _changed(column: Column, row: int, value: int) -> Column:
    column = column.copy()
    column[row] = value
    return column
