"""Each branch's lineage, life and fate, as columns by branch number."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from auditor.columns.arrays import NEVER, NONE, Ints, Mask, filled, greatest, least, marked, pick, where
from auditor.columns.forest import Forest, TimedForest, roots
from auditor.columns.frames import present
from auditor.columns.neighbours import Timeline
from auditor.core.errors import Problem
from auditor.core.lazy import lazy
from auditor.core.vocabulary import EFFECTS, Fate, Op
from auditor.facts.attempts import ID_FIELDS, Attempts, attempt_names, cut_attempts
from auditor.facts.log import Log


def derive_branches(log: Log, attempts: Attempts | None = None) -> "Branches":
    """It needs only each run's own events. An excerpt of a run can't tell its attempts, so is given them."""
    attempts = attempts or cut_attempts(log)
    count, branch = len(attempts.ordinal), attempts.branch

    def first(op: Op) -> Ints:
        return least(count, branch.take(log.rows(op)), log.rows(op))

    is_merge = log.op[attempts.links] == Op.MERGE
    merges, sources = attempts.links[is_merge], attempts.linked[is_merge]
    merged_at, parent = least(count, sources, merges), filled(count, NONE)
    parent[branch[attempts.links[~is_merge]]] = attempts.linked[~is_merge]
    return Branches(
        log,
        attempts,
        merges,
        sources,
        parent,
        spawned_at=first(Op.SPAWN),
        merged_at=merged_at,
        merged_into=pick(branch, merged_at),
        first_rollback=first(Op.ROLLBACK),
        last=greatest(count, branch, np.arange(log.size, dtype=np.int32)),
        chosen=marked(count, branch.take(log.rows(Op.COMMIT, Op.SELECT, Op.MERGE))),
    )


@dataclass(frozen=True)
class Branches:
    """Moments are event rows, and `NEVER` for what didn't happen. Missing branches are `NONE`.

    The fields are what the log says, and all else follows from them. So `replace` makes a supposition.
    """

    _log: Log
    attempts: Attempts
    merges: Ints
    merge_sources: Ints
    parent: Ints
    spawned_at: Ints
    merged_at: Ints
    merged_into: Ints
    first_rollback: Ints
    last: Ints
    """Its last event; `NONE` for a branch that others only name."""
    chosen: Mask
    """It committed, was selected, or merged another."""
    _timelines: dict[tuple[Op, ...], Timeline] = field(default_factory=dict)

    @property
    def of_event(self) -> Ints:
        return self.attempts.branch

    @property
    def count(self) -> int:
        return len(self.parent)

    @lazy
    def run(self) -> Ints:
        return self._log.run[self.attempts.named_at]

    @lazy
    def scope(self) -> Ints:
        return self._log.scope[self.attempts.named_at]

    @lazy
    def spawn_tree(self) -> Forest:
        return Forest(self.parent)

    @lazy
    def merge_tree(self) -> TimedForest:
        return TimedForest(self.merged_into, self.merged_at)

    @lazy
    def next_stop(self) -> Ints:
        """The nearest home that may commit its work.

        Others only pass that on, so a deep chain is one jump.
        """
        home, commits = self.merged_into, self._log.rows(Op.COMMIT)
        last_commit = greatest(self.count, self.of_event[commits], commits)
        may_stop = (home != NONE) & ((pick(last_commit, home) > self.merged_at) | (pick(home, home) == NONE))
        return pick(home, self.merge_tree.nearest(may_stop))

    def by(self, branches: Mask, rows: Ints) -> Ints:
        """Those of these events that are by the marked branches."""
        return rows.compress(branches.take(self.of_event.take(rows)))

    def first(self, rows: Ints) -> Ints:
        """Each branch's first of these events."""
        return least(self.count, self.of_event.take(rows), rows)

    def having(self, rows: Ints) -> Mask:
        return marked(self.count, self.of_event.take(rows))

    def next(self, branches: Ints, moments: Ints, *ops: Op) -> Ints:
        """Each branch's first event with one of these ops after a moment."""
        if ops not in self._timelines:
            rows = self._log.rows(*ops)
            self._timelines[ops] = Timeline(rows, self.of_event.take(rows))
        return self._timelines[ops].after(branches, moments)

    def merged_after(self, branches: Ints, moments: Ints) -> Ints:
        """The merge that takes each branch in, if it comes after a moment."""
        return np.where(self.merged_at[branches] > moments, self.merged_at[branches], NEVER)

    def source_of(self, merges: Ints) -> Ints:
        """The branch that each of these `merge` events takes in."""
        # In the column's own type, or numpy would convert the whole column for each search.
        sources: Ints = self.merge_sources[self.merges.searchsorted(merges.astype(np.int32))]
        return sources

    def names(self, branches: Ints) -> list[str]:
        attempts = self.attempts
        places = pl.Series(
            attempts.named_in[branches].astype(np.int64) * self._log.size + attempts.named_at[branches]
        )
        names: list[str] = pl.concat(self._log.events[name] for name in ID_FIELDS).gather(places).to_list()
        return attempt_names(names, attempts.ordinal[branches])

    @lazy
    def labelled_at(self) -> Ints:
        """Its first event that names its `agent`."""
        return self.first(where(present(self._log.events["agent"])))

    @lazy
    def start(self) -> Ints:
        """Its first event; `NEVER` for a branch that others only name."""
        return least(self.count, self.of_event, np.arange(self._log.size, dtype=np.int32))

    @lazy
    def lifetime(self) -> tuple[Ints, Ints]:
        """The first and last events that are its own or name it."""
        links, linked = self.attempts.links, self.attempts.linked
        return (
            np.minimum(self.start, least(self.count, linked, links)),
            np.maximum(self.last, greatest(self.count, linked, links)),
        )

    @lazy
    def external(self) -> Mask:
        return self.having(where(self._log.flag("external")))

    @lazy
    def has_effects(self) -> Mask:
        return self.having(self._log.rows(*EFFECTS))

    @lazy
    def quarantined(self) -> Mask:
        return self.having(self._log.rows(Op.QUARANTINE))

    @lazy
    def committed_at(self) -> Ints:
        return self.first(self._log.rows(Op.COMMIT))

    @lazy
    def diverged_at(self) -> Ints:
        return self.first(self._log.rows(Op.DIVERGE))

    @lazy
    def rolled_back_at(self) -> Ints:
        """Its first rollback, unless that only clears away a scratch copy which its home has committed."""
        rollback = self.first_rollback.copy()
        merged = where((rollback != NEVER) & (self.merged_into != NONE))
        home_commit = self.next(self.merged_into[merged], self.merged_at[merged], Op.COMMIT)
        rollback[merged[home_commit < rollback[merged]]] = NEVER
        return rollback

    @lazy
    def discarded_at(self) -> Ints:
        """The event that discarded it, which may be its home's or its parent's."""
        undecided = (self.rolled_back_at == NEVER) & (self.committed_at == NEVER) & ~self.external
        abandoned = undecided & (self.merged_into == NONE) & ~self.quarantined
        own = np.where(abandoned, self.diverged_at, self.rolled_back_at)
        above = np.where(self.merged_into != NONE, self.merged_into, self.parent)
        return own.take(roots(np.where(undecided & (own == NEVER), above, NONE)))

    @lazy
    def discarded(self) -> Mask:
        return self.discarded_at < NEVER

    @lazy
    def kept(self) -> Mask:
        return ~self.discarded & (self.chosen | (self.merged_at < NEVER) | self.external)

    @lazy
    def open(self) -> Mask:
        return ~self.discarded & ~self.kept

    def fate(self, branch: int) -> Fate:
        return "discarded" if self.discarded[branch] else "kept" if self.kept[branch] else "open"

    @lazy
    def family(self) -> Ints:
        """A number that siblings share. An external party has one to itself."""
        by_parent = np.where(self.parent != NONE, self.parent, self.count + self.run)
        return np.where(
            self.external,
            np.arange(self.count, dtype=np.int32) + self.count + len(self._log.first_of_run),
            by_parent,
        )

    def holds(self, holders: Ints, held: Ints, moments: Ints) -> Mask:
        """Whether each holder is the other branch, or merges before the moment lead from that one to it."""
        return self.merge_tree.contains(holders, held) & (self.merge_tree.joined_at(holders, held) < moments)

    def faulty_rows(self) -> dict[int, tuple[int, str, str]]:
        """By event that makes its run's lineage meaningless: the branch, the cause and the fix."""
        faults = {
            int(self.spawned_at[branch]): (branch, "is its own ancestor", "Correct the `parent` of its spawn")
            for branch in self.spawn_tree.looping
        } | {
            int(self.merged_at[branch]): (
                branch,
                "is merged into itself",
                "Correct the `source` of the merges that loop",
            )
            for branch in self.merge_tree.looping
        }
        again = self.merges != self.merged_at[self.merge_sources]
        for row, branch in zip(self.merges[again], self.merge_sources[again], strict=True):
            faults[int(row)] = (
                branch,
                "is merged a second time",
                "Log one merge, or spawn the branch again first",
            )
        return faults

    def faults(self) -> dict[int, Problem]:
        """By run: the first of those."""
        faults = self.faulty_rows()
        first_in_run = {int(self._log.run[row]): row for row in sorted(faults, reverse=True)}
        problems = {}
        for run, row in first_in_run.items():
            branch, cause, fix = faults[row]
            name, event = self.names(np.array([branch]))[0], self._log.events.row(row, named=True)
            cause = f"branch {name!r} {cause}, so run {event['run']!r} was not audited"
            problems[run] = Problem(event["file"], event["line"], cause, fix)
        return problems
