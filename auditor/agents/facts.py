"""Everything that rules may ask about a set of runs. Each fact is derived once, when first asked for."""

from dataclasses import dataclass

import numpy as np

from auditor.agents.binding import Bindings, bind_reads
from auditor.agents.cut_runs import Cut, find_cut
from auditor.agents.draws import Draws, find_draws
from auditor.agents.effects import undoings
from auditor.agents.messages import senders
from auditor.agents.retries import replaced_reads
from auditor.agents.scans import Scans
from auditor.agents.staleness import Stale, find_stale, overtaken
from auditor.agents.values import state_codes
from auditor.agents.versions import Versions
from auditor.agents.visibility import Visibility
from auditor.columns.arrays import (
    NEVER,
    NONE,
    BranchIds,
    Ints,
    Mask,
    Ranks,
    Rows,
    changes,
    filled,
    marked,
    pick,
    sort_order,
    where,
)
from auditor.core.lazy import lazy
from auditor.core.vocabulary import Op
from auditor.facts.branches import Branches
from auditor.facts.log import Log
from auditor.facts.protocol import across_branches


@dataclass(frozen=True)
class AgentFacts:
    """One reading of a log. `auditor.agents.readings` gives the others that it allows."""

    log: Log
    branches: Branches
    buffered: bool = False
    """Where nothing says when a write is visible, that is once it lands."""
    looks: Rows | None = None
    """Reads that their branch is taken not to rely on."""
    _logged: "AgentFacts | None" = None

    def supposing(self, branches: Branches | None = None, looks: Rows | None = None) -> "AgentFacts":
        """With other fates, or reliance. What each read saw is history, which no supposition changes."""
        return AgentFacts(self.log, branches or self.branches, self.buffered, looks, self)

    @property
    def branch(self) -> BranchIds:
        return self.branches.of_event

    # By run.

    @lazy
    def own_accesses(self) -> tuple[Rows, Mask]:
        """Reads, rebinds and writes by branch and key, and which is its branch's first of the key."""
        if self._logged:
            return self._logged.own_accesses
        rows = self.log.rows(Op.READ, Op.REBIND, Op.WRITE)
        branch, key = self.branch.take(rows), self.log.key.take(rows)
        order = sort_order(branch, key)
        return rows.take(order), changes(branch.take(order), key.take(order))

    @lazy
    def cut(self) -> Cut:
        return find_cut(self.log, self.branches)

    # By key.

    @lazy
    def in_graph(self) -> Mask:
        """By event: whether it gives conflict edges."""
        kept: Mask = self.branches.kept.take(self.branch)
        return kept if self.log.excerpt is None else kept & self.log.excerpt.in_graph

    @lazy
    def undone_at(self) -> Rows:
        """By event: the `compensate` or `release` that undid an effect, or `NEVER`."""
        return self._logged.undone_at if self._logged else undoings(self.log, self.branches)

    @lazy
    def visibility(self) -> Visibility:
        return (
            self._logged.visibility
            if self._logged
            else Visibility(self.log, self.branches, self.undone_at, self.buffered)
        )

    @lazy
    def versions(self) -> Versions:
        return self._logged.versions if self._logged else Versions(self.log, self.visibility)

    @lazy
    def bindings(self) -> Bindings:
        return (
            self._logged.bindings
            if self._logged
            else bind_reads(self.log, self.branches, self.versions, self.visibility)
        )

    @lazy
    def scans(self) -> Scans:
        return (
            self._logged.scans
            if self._logged
            else Scans(self.log, self.branches, self.visibility, self.source)
        )

    @property
    def source_certainty(self) -> Ints:
        return self.bindings.certainty

    @lazy
    def source(self) -> Rows:
        """By event: the write that a read or rebind saw, or the send that a receive got; else `NEVER`."""
        receives = self.log.rows(Op.RECEIVE)
        if not len(receives):
            return self.bindings.write
        source = self.bindings.write.copy()
        source[receives] = senders(self.log)
        return source

    @lazy
    def slot(self) -> Ranks:
        """By event: for a read or rebind, the rank of the first write that follows it in the key's order."""
        if self._logged:
            return self._logged.slot
        reads, versions = self.log.rows(Op.READ, Op.REBIND), self.versions
        after_source = pick(versions.rank, self.source.take(reads)) + 1
        outside = after_source == 0
        after_source[outside] = versions.outside_slot(reads[outside])
        slot = filled(self.log.size, NONE)
        slot[reads] = after_source
        slot[self.bindings.outside] = versions.rank[self.bindings.after] + 1
        return slot

    @lazy
    def replaced(self) -> Mask:
        """By event: a later read or scan took its place."""
        return self._logged.replaced if self._logged else marked(self.log.size, replaced_reads(self))

    @lazy
    def reads(self) -> Rows:
        """The `read` events that weren't replaced."""
        return self._without(self.replaced, self.log.rows(Op.READ))

    @lazy
    def reads_and_rebinds(self) -> Rows:
        return self._without(self.replaced, self.log.rows(Op.READ, Op.REBIND))

    @lazy
    def relied_reads_and_rebinds(self) -> Rows:
        return self._relied(self.reads_and_rebinds)

    @lazy
    def relied_scans(self) -> Rows:
        return self._without(self.replaced, self.log.rows(Op.SCAN))

    @lazy
    def _observations(self) -> tuple[Rows, Rows]:
        rows = self._without(self.replaced, self.log.rows(Op.READ, Op.REBIND, Op.RECEIVE))
        rows = across_branches(self.branch, self.source, rows)
        if not len(self.relied_scans):
            return rows, self.source.take(rows)
        scan, write = self.scans.sightings
        counts = ~self.replaced[scan] & (self.branch[scan] != self.branch[write])
        seen, effect = np.append(rows, scan[counts]), np.append(self.source.take(rows), write[counts])
        order = sort_order(seen, effect)
        return seen[order], effect[order]

    @property
    def observations(self) -> Rows:
        return self._observations[0]

    @property
    def observed(self) -> Rows:
        return self._observations[1]

    @lazy
    def saw_withdrawn(self) -> tuple[Rows, Rows, Rows]:
        """The observations by surviving branches of an effect that was discarded or undone; it; and when."""
        branches, seen, effect = self.branches, self.observations, self.observed
        undone = np.where(self.log.op.take(seen) == Op.RECEIVE.value, NEVER, self.undone_at.take(effect))
        withdrawn = np.minimum(branches.discarded_at.take(self.branch.take(effect)), undone)
        lives_on = ~branches.discarded & ~(branches.open & self.cut.at_end.take(branches.run))
        bad = (withdrawn != NEVER) & lives_on.take(self.branch.take(seen))
        return seen[bad], effect[bad], withdrawn[bad]

    @lazy
    def draws(self) -> Draws:
        return find_draws(self.log, self.branches, self.undone_at)

    def values(self, rows: Rows) -> Ints:
        return state_codes(self.log, rows)

    def irrevocable(self, rows: Rows) -> Rows:
        """Those of these effects that are neither idempotent nor undone."""
        return rows[where(~self.log.idempotent(rows) & (self.undone_at[rows] == NEVER))]

    def reconciliation_point(self, reads: Rows) -> Rows:
        branches, reader = self.branches, self.branch.take(reads)
        point = np.minimum(
            branches.next(reader, reads, Op.SELECT, Op.COMMIT), branches.merged_after(reader, reads)
        )
        return np.where((point == NEVER) & branches.kept[reader], branches.last[reader], point)

    def stale(self, reads: Rows, moments: Rows, by_any_run: bool = False) -> Stale:
        """Those of these reads and scans that are stale, each at its moment."""
        return find_stale(self, reads, moments, by_any_run)

    @lazy
    def contested_reads(self) -> Rows:
        """The only reads and scans that can be stale while their branch lives."""
        reads, end = self._relied(self.reads), self.branches.lifetime[1]
        return np.append(reads[overtaken(self, reads, end.take(self.branch.take(reads)))], self.relied_scans)

    @lazy
    def stale_at_reconciliation(self) -> Stale:
        return self.stale(self.contested_reads, self.reconciliation_point(self.contested_reads))

    def _relied(self, reads: Rows) -> Rows:
        return reads if self.looks is None else self._without(marked(self.log.size, self.looks), reads)

    @staticmethod
    def _without(unwanted: Mask, rows: Rows) -> Rows:
        return rows[~unwanted.take(rows)] if unwanted.any() else rows
