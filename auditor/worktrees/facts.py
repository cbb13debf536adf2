"""What the rules may ask about working trees."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from auditor.columns.arrays import NEVER, Ints, Rows, filled
from auditor.columns.neighbours import previous_alike
from auditor.core.lazy import lazy
from auditor.core.report import Gap
from auditor.core.vocabulary import Op
from auditor.facts.branches import Branches
from auditor.facts.log import Log
from auditor.facts.observing import Observing
from auditor.sources.transcripts.details import Verb
from auditor.worktrees.events import events_of
from auditor.worktrees.losses import Loss, discarded, overwritten
from auditor.worktrees.patches import patch_of
from auditor.worktrees.tree import Tree

_OPS = (Op.SPAWN, Op.RECEIVE, Op.SEND, Op.READ, Op.WRITE, Op.CALL)
_CONTENT = r'"(?:text|edits|omitted)" *:'


@dataclass(frozen=True)
class TreeFacts(Observing):
    log: Log
    branches: Branches

    @lazy
    def trees(self) -> dict[int, Tree]:
        """By run. A tree with one agent is left out, since every rule needs two."""
        rows = self.log.rows(*_OPS)
        run = self.log.run
        is_shared = np.bincount(self.branches.run) > 1
        events = events_of(self.log, self.branches, rows[is_shared[run[rows]]])
        run_of = run.tolist()
        return {run: Tree(own) for run, own in groupby(events, lambda event: run_of[event.row])}

    @lazy
    def discarded(self) -> list[Loss]:
        return [loss for tree in self.trees.values() for loss in discarded(tree)]

    @lazy
    def overwritten(self) -> list[Loss]:
        return [loss for tree in self.trees.values() for loss in overwritten(tree)]

    def patch(self, rows: Rows) -> str:
        """Of the lines that a finding with these events lost."""
        cited, losses = set(rows.tolist()), self.discarded + self.overwritten
        first = next((loss for loss in losses if {loss.call.row, loss.change.write.row} <= cited), None)
        if first is None:
            return ""
        agent = first.change.write.agent
        alike = [loss for loss in losses if loss.met is first.met and loss.change.write.agent is agent]
        return patch_of(self.trees[int(self.log.run[first.call.row])], alike)

    def gaps(self) -> Iterator[Gap]:
        events = self.log.events
        writes = events["detail"].filter(events["op"] == "write")
        opaque = len(writes) - int(writes.str.contains(_CONTENT).sum())
        programs = self.log.text("key", self.log.rows(Op.CALL)).count(Verb.PROGRAM.value)
        fix = "If lines are missing that no finding explains, see `auditor explain PATH --key {}`"
        rules = ("lost-update", "rollback-overwrite")
        yield Gap(
            "writes left a file's content unknown, as `sed -i` or `cp` does",
            fix.format("FILE"),
            rules,
            opaque,
        )
        yield Gap(
            "commands ran a program that may have written files unseen",
            fix.format(Verb.PROGRAM),
            rules,
            programs,
        )

    @property
    def branch(self) -> Ints:
        return self.branches.of_event

    @lazy
    def source(self) -> Rows:
        log, source = self.log, filled(self.log.size, NEVER)
        source[log.rows(Op.READ)] = previous_alike(log.rows(Op.READ), log.rows(Op.WRITE), log.key)
        return source

    @lazy
    def undone_at(self) -> Rows:
        undone = filled(self.log.size, NEVER)
        for loss in self.discarded:
            undone[loss.change.write.row] = loss.call.row
        return undone
