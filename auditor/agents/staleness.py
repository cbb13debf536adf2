"""Finds, for reads at given moments, a write that had made each stale."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from auditor.agents.effects import landings
from auditor.columns.arrays import (
    NEVER,
    NONE,
    Ints,
    Mask,
    Ranks,
    Rows,
    filled,
    pair,
    pick,
    sort_order,
    spread,
    where,
)
from auditor.columns.neighbours import next_alike
from auditor.columns.ranges import BlockTree, Summary, cover_counts, earliest_by_label
from auditor.core.vocabulary import Op

if TYPE_CHECKING:
    from auditor.agents.facts import AgentFacts


class Stale(NamedTuple):
    """Reads that are stale, a row each."""

    read: Ints
    moment: Ints
    write: Ints
    """The first write in the key's order that makes it so."""
    since: Ints
    """The event from which that write counts: its landing, or the merge that brought it within reach."""
    certainty: Ints

    def only(self, wanted: Mask | Ints) -> "Stale":
        return Stale(*(column[wanted] for column in self))


def overtaken(facts: "AgentFacts", reads: Ints, moments: Ints) -> Mask:
    """Whether a write before the moment follows each read in its key's order, as one must if it is stale."""
    slot, versions = facts.slot.take(reads), facts.versions
    return (slot < versions.key_starts.take(facts.log.key.take(reads) + 1)) & (
        versions.earliest_from.take(slot) < moments
    )


def find_stale(facts: "AgentFacts", reads: Rows, moments: Rows, by_any_run: bool = False) -> Stale:
    """Of reads and scans.

    Another run is no rival plan, so unless asked its writes only count against a pin.
    """
    log, branches = facts.log, facts.branches
    crosses = log.says("pinned", reads) | by_any_run
    may_be = (moments != NEVER) & ~branches.external.take(facts.branch.take(reads))
    if log.joins_runs:
        may_be &= crosses | (np.bincount(branches.run) > 1).take(log.run.take(reads))
    is_scan = log.op.take(reads) == Op.SCAN.value
    found = _stale_reads(facts, *(column[may_be & ~is_scan] for column in (reads, moments, crosses)))
    if not is_scan.any():
        return found
    scans = _stale_scans(facts, *(column[may_be & is_scan] for column in (reads, moments, crosses)))
    return Stale(*map(np.concatenate, zip(found, scans, strict=True)))


def _stale_reads(facts: "AgentFacts", reads: Rows, moments: Rows, crosses: Mask) -> Stale:
    log, versions = facts.log, facts.versions
    may_be = overtaken(facts, reads, moments) & (
        pick(facts.branch, facts.source.take(reads)) != facts.branch.take(reads)
    )
    reads, moments, crosses = reads[may_be], moments[may_be], crosses[may_be]
    own_next = next_alike(reads, log.rows(Op.WRITE), facts.branch, log.key)
    ends = np.where(own_next == NEVER, versions.key_starts[log.key[reads] + 1], pick(versions.rank, own_next))
    stale = _overtakers(_Search(facts, reads, moments, versions.writes, facts.slot[reads], ends), crosses)
    doubts = (
        stale.certainty,
        facts.bindings.certainty[stale.read],
        versions.order_certainty(facts.source[stale.read], stale.write),
    )
    return stale._replace(certainty=np.maximum.reduce(doubts))


def _stale_scans(facts: "AgentFacts", scans: Rows, moments: Rows, crosses: Mask) -> Stale:
    """Each scan is asked about once for each of its views, and once for each insert that its list lacks."""
    members, missed = facts.scans.members, facts.scans.missed
    lone = len(members.write) + np.arange(len(missed.scan))
    starts = np.append(members.place(facts.scans.taken_at[members.scan]), lone)
    ends = np.append(members.group.searchsorted(members.scan_group, "right"), lone + 1)
    of_scan = np.append(members.scan, missed.scan)
    order = sort_order(of_scan)
    first = of_scan[order].searchsorted(scans)
    places, asking = spread(first, of_scan[order].searchsorted(scans, "right") - first)
    sequence, views = np.append(members.write, missed.write), order[places]
    stale = _overtakers(
        _Search(facts, scans[asking], moments[asking], sequence, starts[views], ends[views]), crosses[asking]
    )
    # The first is told, and the order of the views depends on what else is in the log.
    stale = stale.only(sort_order(stale.read, stale.write))
    return stale._replace(
        certainty=np.maximum(stale.certainty, facts.scans.certainty(stale.read, stale.write))
    )


def _overtakers(search: "_Search", crosses: Mask) -> Stale:
    facts = search.facts
    branches = facts.branches
    writes, reader = search.writes, search.reader
    writer, home, tree = facts.branch[writes], branches.merged_into[reader], branches.merge_tree

    def held(asking: Ints, write: Ints) -> Mask:
        other, moment = facts.branch[write], search.moments[asking]
        holder = np.where(home[asking] == NONE, reader[asking], home[asking])
        return branches.holds(reader[asking], other, moment) | branches.holds(holder, other, moment)

    # A write counts once it has landed, if the reader's home made it, or once either holds it.
    landed = landings(facts.log, branches, writes)
    search.among(branches.run[writer], branches.run[reader], landed)
    if facts.log.joins_runs and crosses.any():
        search.among(np.zeros_like(writer), np.where(crosses, 0, NONE), landed)
    search.among(writer, home, writes)
    search.among(tree.root[writer], tree.root[reader], np.maximum(writes, branches.merged_at[writer]), held)
    return search.result()


class _Search:
    """Looks through each read's stretch of its key's order, passing over blocks that can't count."""

    def __init__(
        self, facts: "AgentFacts", reads: Rows, moments: Rows, sequence: Rows, starts: Ranks, ends: Ranks
    ) -> None:
        self.facts, self._reads, self.moments = facts, reads, moments
        self._sequence, self._starts, self._ends = sequence, starts, ends
        self.reader = facts.branch[reads]
        self._ranks = where(cover_counts(len(sequence), starts, ends) > 0)
        self.writes = sequence[self._ranks]
        self._found_rank, self._found_since = filled(len(reads), NEVER), filled(len(reads), NEVER)

    def among(
        self,
        groups: Ints,
        read_groups: Ints,
        since: Ints,
        confirm: Callable[[Ints, Ints], Mask] | None = None,
    ) -> None:
        """Search the writes of each read's group, each of which counts from `since` until it is discarded."""
        facts, tree = self.facts, self.facts.branches.spawn_tree
        until = facts.branches.discarded_at[facts.branch[self.writes]]
        order = where(since < until)
        if not len(order):
            return
        order = order[sort_order(groups[order])]
        writes, ranks, since = self.writes[order], self._ranks[order], since[order]
        entry = tree.entry[facts.branch[writes]]
        leaves = (since, facts.log.label[writes], filled(len(order), NEVER), until[order], entry, entry)
        label, own_start = facts.log.label[self._reads], tree.entry[self.reader]
        own_end = own_start + tree.size[self.reader]

        def may_match(asking: Ints, block: Summary) -> Mask:
            earliest, its_label, earliest_other, latest_until, low_entry, high_entry = block
            commutes = (its_label != NONE) & (its_label == label[asking])
            moment = self.moments[asking]
            all_own = (low_entry >= own_start[asking]) & (high_entry < own_end[asking])
            return (
                (np.where(commutes, earliest_other, earliest) < moment) & (latest_until > moment) & ~all_own
            )

        def matches(asking: Ints, places: Ints) -> Mask:
            return confirm(asking, writes[places]) if confirm else np.ones(len(asking), np.bool_)

        places = pair(groups[order], ranks)
        starts = places.searchsorted(pair(read_groups, self._starts))
        ends = places.searchsorted(pair(read_groups, np.minimum(self._ends, self._found_rank)))
        found = BlockTree(leaves, _summarise).first_match(starts, ends, may_match, matches)
        hit = found != NEVER
        self._found_rank[hit], self._found_since[hit] = ranks[found[hit]], since[found[hit]]

    def result(self) -> Stale:
        facts, hit = self.facts, self._found_rank != NEVER
        reads, moments, since = self._reads[hit], self.moments[hit], self._found_since[hit]
        writes = self._sequence[self._found_rank[hit]]
        doubts = (
            facts.log.order_certainty(since, moments),
            facts.log.order_certainty(moments, facts.branches.discarded_at[facts.branch[writes]]),
        )
        return Stale(reads, moments, writes, since, np.maximum.reduce(doubts))


def _summarise(left: Summary, right: Summary) -> Summary:
    return (
        *earliest_by_label(left[:3], right[:3]),
        np.maximum(left[3], right[3]),
        np.minimum(left[4], right[4]),
        np.maximum(left[5], right[5]),
    )
