"""The facts of database histories: a branch is a transaction, and only reads tell the order of writes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from auditor.columns.arrays import NEVER, NONE, Ints, Mask, Rows, changes, filled, pick, sort_order
from auditor.columns.forest import Forest
from auditor.columns.frames import codes
from auditor.columns.neighbours import previous_alike
from auditor.core.isolation import LEVELS
from auditor.core.lazy import lazy
from auditor.core.vocabulary import Op
from auditor.facts.branches import Branches, derive_branches
from auditor.facts.log import Log
from auditor.facts.observing import Observing
from auditor.histories.lists import ListReads
from auditor.histories.reads import Binding, Flaw, ObservedReads, Reads, by_event
from auditor.histories.registers import RegisterReads


class Updates(NamedTuple):
    """Transactions that read a key and then wrote it, sorted by the version that they read."""

    read: Ints
    """The last read before the first write."""
    write: Ints
    """The first write."""
    repeats: Mask
    """Whether the update before this one read the same version."""


def derive(log: Log, branches: Branches) -> "HistoryFacts":
    is_lists = log.events["semantics"][0] == "list-append"
    reads: Reads = (ListReads if is_lists else RegisterReads)(log, branches)
    dirty = "G1a" not in LEVELS[log.config.isolation].forbids
    return HistoryFacts(log, branches, reads, reads.dirty() if dirty else reads.observed(reads.repeats.open))


@dataclass(frozen=True)
class HistoryFacts(Observing):
    log: Log
    logged_branches: Branches
    reads: Reads
    sightings: ObservedReads

    def seeing(self, sightings: ObservedReads) -> "HistoryFacts":
        return replace(self, sightings=sightings)

    def bound(self, binding: Binding) -> "HistoryFacts":
        """Supposing that the reads of repeated values saw these writes."""
        return self.seeing(self.reads.observed(binding))

    def runs(self) -> Iterator[tuple[int, "HistoryFacts"]]:
        """Each run by itself, with the row at which it begins."""
        log = self.log
        if len(log.scope_starts) == 1:
            yield 0, self
            return
        for start, stop in pairwise([*log.scope_starts.tolist(), log.size]):
            own = Log(log.events[start:stop], log.by_clock[start:stop], log.config)
            yield start, derive(own, derive_branches(own))

    @lazy
    def branches(self) -> Branches:
        """A transaction whose outcome is unknown has committed if one of its writes was seen."""
        logged = self.logged_branches
        shown = logged.having(self.sightings.seen) & logged.open
        return replace(logged, chosen=logged.chosen | shown) if shown.any() else logged

    @lazy
    def flaws(self) -> list[Flaw]:
        """Those of committed transactions' reads."""
        counts = [(flaw, self.branches.kept[self.branch[flaw.reads]]) for flaw in self.sightings.flaws]
        return [Flaw(kind, reads[own], others[own]) for (kind, reads, others), own in counts if own.any()]

    @property
    def source(self) -> Ints:
        return self.sightings.write

    @property
    def branch(self) -> Ints:
        return self.logged_branches.of_event

    @lazy
    def sound_reads(self) -> Ints:
        """The reads that say something about the order of committed transactions."""
        return self.branches.by(self.branches.kept, self.sightings.sound)

    @lazy
    def _own_writes(self) -> tuple[Ints, Ints]:
        """For each committed transaction and key that it wrote: its first write, and by event its last."""
        writes = self.branches.by(self.branches.kept, self.log.rows(Op.WRITE))
        writes = writes[sort_order(self.branch[writes], self.log.key[writes])]
        first = changes(self.branch[writes], self.log.key[writes])
        return writes[first], by_event(self.log, writes, writes[np.roll(first, -1)][first.cumsum() - 1])

    @property
    def final(self) -> Ints:
        """By event: for a committed write, its transaction's last write of the key."""
        return self._own_writes[1]

    @lazy
    def versions(self) -> Rows:
        """Each committed transaction's last write of each key, in row order, less those that are adrift."""
        finals = self.final[self._own_writes[0]]
        versions: Rows = np.sort(finals[~np.isin(finals, self.sightings.adrift)])
        return versions

    @lazy
    def known_place(self) -> Ints:
        """By event: a write's place in `sightings.known_order`, or `NEVER`."""
        known = self.sightings.known_order
        return by_event(self.log, known, np.arange(len(known)))

    @lazy
    def last_known(self) -> Ints:
        """By key: the last write whose place is known, or `NEVER`. All of unknown place follow it."""
        known = self.sightings.known_order
        known = known[np.roll(changes(self.log.key[known]), -1)]
        last = filled(len(self.log.key_rows), NEVER)
        last[self.log.key[known]] = known
        return last

    @lazy
    def unplaced(self) -> Ints:
        """The versions whose place isn't known."""
        unplaced: Ints = self.versions[self.known_place[self.versions] == NEVER]
        return unplaced

    @lazy
    def updates(self) -> Updates:
        writes = self._own_writes[0]
        # What a read of a repeated value implies must stay in its own edges, so that it can be blamed.
        reads = self.sound_reads[~np.isin(self.sound_reads, self._repeated_reads)]
        reads = previous_alike(writes, reads, self.branch, self.log.key)
        writes, reads = writes[reads != NEVER], reads[reads != NEVER]
        version = self.log.key[reads], self.source[reads]
        order = sort_order(*version, writes)
        return Updates(reads[order], writes[order], ~changes(*(column[order] for column in version)))

    @property
    def _repeated_reads(self) -> Rows:
        repeats = self.reads.repeats
        return repeats.read[:0] if repeats.exclusive else repeats.read

    @lazy
    def update_chains(self) -> Forest:
        """Over `unplaced`: each version leads up to the one that it alone was made from.

        Above read committed, no other write can come between the two.
        """
        read, write, repeats = self.updates
        place = by_event(self.log, self.unplaced, np.arange(len(self.unplaced)))
        made, basis = place[self.final[write]], pick(place, self.source[read], NEVER)
        contested = repeats | np.roll(repeats, -1)
        # A contested update stays by itself, which keeps the explanation of its lost update short.
        linked = (made != NEVER) & (basis != NEVER) & ~contested & ~np.isin(basis, made[contested])
        # So does a write of a repeated value, since more reads may have seen it than are known to.
        repeated = self.reads.repeats.writes
        linked &= ~np.isin(self.final[write], repeated) & ~np.isin(self.source[read], repeated)
        up = filled(len(self.unplaced), NONE)
        up[made[linked]] = basis[linked]
        if len(looping := Forest(up).looping):
            up[looping] = NONE
        return Forest(up)

    @lazy
    def client(self) -> Ints:
        """By branch: a number for the client whose order counts, or `NONE`.

        A format whose verdicts leave that order out logs its clients as agents.
        """
        if self.log.config.client_order is False:
            return filled(self.branches.count, NONE)
        return self.logged_client if self.log.config.client_order else self._codes(self.log.events["client"])

    @lazy
    def logged_client(self) -> Ints:
        """The same, whether or not its order counts."""
        return self._codes(self.log.events["client"].fill_null(self.log.events["agent"]))

    def _codes(self, column: pl.Series) -> Ints:
        return pick(codes(column), self.branches.start)

    @lazy
    def left_client_at(self) -> Rows:
        """By branch: all that its client began after this came after it. `NEVER` if its outcome is unknown.

        Without invocations, a client's transactions are in the order of their first events.
        """
        branches = self.branches
        ended = branches.committed_at
        return np.where((branches.spawned_at == NEVER) & (ended != NEVER), branches.start, ended)
