"""Binds each read to the write that it saw: by version, else as `auditor.agents.candidates` chooses."""

from dataclasses import dataclass, replace

import numpy as np

from auditor.agents.candidates import Candidates, equal_groups, initial_states
from auditor.agents.values import state_codes
from auditor.agents.versions import Versions
from auditor.agents.visibility import Visibility
from auditor.columns.arrays import (
    NEVER,
    NONE,
    Ints,
    Rows,
    factorize,
    filled,
    least,
    marked,
    pair,
    pick,
    sort_order,
    where,
)
from auditor.columns.neighbours import Timeline, previous_alike, sharing
from auditor.columns.ranges import Spans
from auditor.core.vocabulary import INFERRED, POSSIBLE, Op
from auditor.facts.branches import Branches
from auditor.facts.log import Log
from auditor.facts.values import NAMED


@dataclass(frozen=True)
class Bindings:
    """Event columns that hold for reads and rebinds."""

    write: Ints
    """`NEVER` for the initial state or a version from outside the run."""
    certainty: Ints
    outside: Rows
    """Reads of a state that some party outside the log left."""
    after: Rows
    """The write that this state followed, for each."""
    unplaced: Rows
    """Reads that only their place among nearby writes binds, where the clocks leave that place open."""


def bind_reads(log: Log, branches: Branches, versions: Versions, visibility: Visibility) -> Bindings:
    binder = _Binder(log, branches, versions, visibility)
    reads = log.rows(Op.READ, Op.REBIND)
    code, writes = versions.code.take(reads), versions.writes
    versioned = code != NONE
    if (versions.code.take(writes) == NONE).any():
        # Where only reads have versions, those say no more than which reads saw the same.
        numbered = marked(len(log.key_rows), log.key[writes[versions.code[writes] != NONE]])
        unnumbered = marked(len(log.key_rows), versions.keys) & ~numbered
        versioned &= ~unnumbered[log.key[reads]] | (code == versions.zero)
    binder.by_version(reads[versioned])
    if not versioned.all():
        binder.by_visibility(reads[~versioned])
    return binder.bound


class _Binder:
    def __init__(self, log: Log, branches: Branches, versions: Versions, visibility: Visibility) -> None:
        self._log, self._branches, self._versions, self._visibility = log, branches, versions, visibility
        self.bound = Bindings(
            filled(log.size, NEVER), np.zeros(log.size, np.int8), filled(0, 0), filled(0, 0), filled(0, 0)
        )

    def by_version(self, reads: Rows) -> None:
        log, write = self._log, self.bound.write
        self._by_equal_version(reads)
        early = reads[(write.take(reads) > reads) & (write.take(reads) != NEVER)]
        value = state_codes(log, np.concatenate([early, write[early]])) if len(early) else write
        differs = (value[early] != value[write[early]]) & (
            np.minimum(value[early], value[write[early]]) != NONE
        )
        write[early[differs]] = NEVER
        named = reads[self._versions.code.take(reads) >= NAMED]
        if len(unknown := named[write[named] == NEVER]):
            self._from_outside(unknown, named, self._versions.code)

    def _by_equal_version(self, reads: Ints) -> None:
        log, code = self._log, self._versions.code
        writes = self._versions.writes
        carried = pair(self._versions.keys, code.take(writes))
        if (carried[1:] < carried[:-1]).any():
            order = sort_order(self._versions.keys, code.take(writes))
            writes, carried = writes[order], carried[order]
        wanted = pair(log.key.take(reads), code.take(reads))
        place = carried.searchsorted(wanted)
        found = pick(carried, place) == wanted
        self.bound.write[reads[found]] = writes.take(place[found])

        reads = reads[pick(carried, place + 1) == wanted]
        if not len(reads):
            return
        writes = sharing(writes, reads, log.key)
        value = state_codes(log, np.concatenate([reads, writes]))
        read_groups, write_groups = equal_groups(reads, writes, log.key, code, value)
        matched = (value[reads] != NONE) & np.isin(read_groups, write_groups)
        self._choose(reads[matched], read_groups[matched], writes, write_groups)
        read_groups, write_groups = equal_groups(reads[~matched], writes, log.key, code)
        self._choose(reads[~matched], read_groups, writes, write_groups)

    def _choose(self, reads: Ints, read_groups: Ints, writes: Ints, write_groups: Ints) -> None:
        """Pick among the several writes that carry a read's version."""
        if not len(reads):
            return
        branches = self._branches
        writers = branches.of_event[writes]
        discard = branches.discarded_at[writers]
        settled = np.minimum(
            branches.next(writers, writes, Op.COMMIT), branches.merged_after(writers, writes)
        )
        standing = Spans(write_groups, writes, discard, read_groups, reads)
        timeline = Timeline(writes, write_groups)
        group = filled(self._log.size, NONE)
        group[reads], group[writes] = read_groups, write_groups

        chosen = previous_alike(reads, writes, group, branches.of_event)
        for fallback in (
            Spans(write_groups, settled, discard, read_groups, reads).latest(writes),
            standing.latest(writes),
            timeline.before(read_groups, reads),
            timeline.after(read_groups, reads),
        ):
            chosen = np.where(chosen == NEVER, fallback, chosen)
        self.bound.write[reads] = chosen
        self.bound.certainty[reads[standing.count() > 1]] = INFERRED
        several = np.bincount(write_groups)[read_groups] > 1
        self._doubt_order(reads[several], read_groups[several], writes, write_groups)

    def by_visibility(self, reads: Rows) -> None:
        log, code = self._log, self._versions.code
        candidates = Candidates(log, self._branches, self._visibility, reads)
        write, explained = candidates.choose()
        # Reads of one version saw one write, even where only reads have versions.
        versioned = where(code[reads] != NONE)
        alike, firsts = factorize(log.key[reads[versioned]], code[reads[versioned]])
        for column in (write, explained):
            column[versioned] = column[versioned[firsts[alike]]]
        self.bound.write[reads], self.bound.certainty[reads] = write, INFERRED
        value, writes = candidates.value, candidates.writes
        self._from_outside(reads[~explained & (value[reads] != NONE)], candidates.witnesses, value)

        by_place = ~candidates.is_named_by_value(write)
        blind = by_place & ((value[reads] == NONE) | ((write != NEVER) & (pick(value, write) == NONE)))
        self._doubt_order(reads[blind], log.key[reads[blind]], writes, log.key[writes])
        valued = by_place & ~blind
        self._doubt_order(reads[valued], candidates.read_groups[valued], writes, candidates.write_groups)

    def _from_outside(self, reads: Rows, witnesses: Rows, state: Ints) -> None:
        """These saw a state that no event wrote: the initial one, or what a party outside the log left."""
        if not len(reads):
            return
        log, key = self._log, self._log.key[reads]
        read_groups, groups = equal_groups(reads, witnesses, log.key, state)
        first_seen = least(len(reads) + len(witnesses), groups, witnesses)[read_groups]
        after = self._visibility.latest_landed(np.where(log.absent[reads], reads, first_seen), key)
        initial = initial_states(
            log, self._visibility, witnesses, sharing(log.rows(Op.WRITE), reads, log.key), state
        )[key]
        # A record that has gone may have been deleted outside the log, or be missing from an old copy.
        self._doubt(
            reads[(after != NEVER) & ((initial == NONE) | (log.absent[reads] & (initial == state[reads])))],
            POSSIBLE,
        )
        left = (after != NEVER) & (initial != NONE) & (initial != state[reads])
        left |= (after != NEVER) & log.absent[reads] & log.flag("expires").take(after, mode="clip")
        self.bound.certainty[reads[left]] = INFERRED
        outside, after = np.append(self.bound.outside, reads[left]), np.append(self.bound.after, after[left])
        self.bound = replace(self.bound, outside=outside, after=after)

    def _doubt(self, reads: Rows, certainty: Ints | int) -> None:
        self.bound.certainty[reads] = np.maximum(self.bound.certainty[reads], certainty)

    def _doubt_order(self, reads: Rows, groups: Ints, writes: Rows, write_groups: Ints) -> None:
        """A choice by position is only as sure as the read's place among nearby writes and their fates."""
        log, visibility = self._log, self._visibility
        if not len(reads) or not log.has_doubtful_order:
            return
        made = Timeline(writes, write_groups)
        earlier = made.before(groups, reads)
        rivals = [(earlier, np.where(earlier == NEVER, NEVER, made.before(groups, earlier)))]
        rivals.append((reads, pick(visibility.until, earlier, NEVER)))
        for moments in (writes, visibility.since(writes)):
            timeline, by_another = (
                Timeline(moments[moments != NEVER], write_groups[moments != NEVER]),
                (log.clock, log.clock[reads]),
            )
            rivals += [(reads, find(groups, reads)) for find in (timeline.before, timeline.after)]
            rivals += [
                (reads, find(groups, reads, *by_another))
                for find in (timeline.before_by_another, timeline.after_by_another)
            ]
        certainty = np.maximum.reduce([log.order_certainty(one, other) for one, other in rivals])
        self._doubt(reads, certainty)
        self.bound = replace(
            self.bound, unplaced=np.append(self.bound.unplaced, reads[certainty == POSSIBLE])
        )
