"""Looks for an order of one run's transactions, beginning with the one that its log suggests."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from auditor.columns.arrays import (
    NEVER,
    NONE,
    Ints,
    Mask,
    Rows,
    changes,
    factorize,
    filled,
    marked,
    pair,
    pick,
    running_greatest,
    sort_order,
    where,
)
from auditor.core.isolation import Isolation
from auditor.graph.components import places_in, topological_order
from auditor.graph.solver.deadline import Deadline
from auditor.graph.solver.polygraph import Polygraph
from auditor.graph.solver.scheduler import Impasse, Readers, Scheduler, Versions
from auditor.graph.solver.time_points import Schedule, TimePoints
from auditor.histories.facts import HistoryFacts
from auditor.histories.polygraph import flows
from auditor.histories.reads import Binding, by_event


class NoOrder(NamedTuple):
    """These transactions alone have no order, whichever writes these of the `Repeats` saw."""

    suspects: Mask
    places: Ints


def likely_places(client: Ints, ended: Ints) -> Ints:
    """The order in which the transactions ended, unless the file is one client's log after another."""
    begins = where(changes(client))
    if len(begins) == 1 or len(begins) > len(factorize(client)[1]):
        return ended
    lengths = np.diff(np.append(begins, len(client)))
    done = np.arange(len(client)) - np.repeat(begins, lengths)
    places: Ints = done * len(client) // np.repeat(lengths, lengths)
    return places


def _by_depth(facts: HistoryFacts, places: Ints) -> Ints:
    """Clients go at uneven paces. The longest chains of reads that lead to and from each tell more."""
    edges, count = flows(facts), facts.branches.count
    order = topological_order(edges.source, edges.target, places)
    if len(order) < count:
        return places
    forward = sort_order(places_in(order)[edges.source])
    arcs = edges.source[forward].tolist(), edges.target[forward].tolist()
    before, after = [0] * count, [0] * count
    for source, target in zip(*arcs, strict=True):
        before[target] = max(before[target], before[source] + 1)
    for source, target in zip(*map(reversed, arcs), strict=True):
        after[source] = max(after[source], after[target] + 1)
    return places_in(sort_order(count + np.array(before) - np.array(after), places))


def likely_spans(facts: HistoryFacts, refined: bool = False) -> tuple[Ints, Ints]:
    """By transaction: between which two times it probably took effect. The first is `NONE` if not known.

    They come from the times that the history states, which its source logs as `detail`, else from its order.
    A `refined` guess takes longer, and saves a search more than that.
    """
    branches, details = facts.branches, facts.log.events["detail"]
    began, ended = branches.spawned_at, branches.committed_at
    if details.null_count() < len(details):
        stated = (
            details.cast(pl.Int64, strict=False).rank("dense").fill_null(NEVER).to_numpy().astype(np.int32)
        )
        began, ended = pick(stated, began, NEVER), pick(stated, ended, NEVER)
    elif (began == NEVER).all() or (began[1:] > branches.last[:-1]).all():
        # Transactions that never overlap may only have been written down one after another.
        places = likely_places(facts.logged_client, branches.last)
        if places is not branches.last:
            places = _by_depth(facts, places) if refined else places
            return filled(branches.count, NONE), np.where(ended == NEVER, NEVER, places)
    return np.where(began == NEVER, NONE, began), ended


def likely_ranks(facts: HistoryFacts) -> Ints:
    """By transaction: when it ended, or else when it began."""
    begins, ends = likely_spans(facts)
    return np.where(ends == NEVER, begins, ends)


def with_possible_writers(facts: HistoryFacts) -> HistoryFacts:
    """Whoever may have given a read its value has committed. If nobody saw it, it can come last."""
    writes = facts.reads.repeats.writes
    seen = np.concatenate([facts.sightings.seen, writes[writes != NEVER]])
    return facts.seeing(replace(facts.sightings, seen=seen))


def find_order(
    facts: HistoryFacts, polygraph: Polygraph, level: Isolation, places: Ints, deadline: Deadline
) -> Schedule | NoOrder:
    """For a level that forbids lost updates. Reads at these places of the `Repeats` may see any candidate."""
    moments, chains = TimePoints(polygraph, level), polygraph.chains
    arcs = moments.fixed()
    if not len(places):
        # With lists, or with commit timestamps, the first guess is usually right.
        order = topological_order(*arcs, moments.rank(likely_ranks(facts)))
        if len(order) < moments.count:
            return NoOrder(np.ones(polygraph.nodes, np.bool_), places)
        if not len(moments.unmet(place := places_in(order))):
            return moments.schedule(place)

    begins, ends = likely_spans(facts, refined=True)
    # Each key is there twice: as readers see it, and as a lock that keeps two chains from overlapping.
    keys, count = len(facts.log.key_rows), len(chains.key)
    head, tail, chain = chains.head.node, chains.tail.node, 2 * keys + np.arange(count)
    versions = Versions(
        np.concatenate([filled(2 * keys, NONE), moments.commit(head), moments.snapshot(head)]),
        np.concatenate([np.arange(2 * keys), chains.key, chains.key + keys]),
        filled(2 * keys + 2 * count, NONE),
    )
    reads = (
        np.concatenate([chain[chains.read_chain], chain + count]),
        np.concatenate([moments.snapshot(chains.reads.node), moments.commit(tail)]),
    )
    repeats = facts.reads.repeats
    version = pick(by_event(facts.log, chains.head.row, chain), repeats.writes)
    version[repeats.writes == NEVER] = _keys_of_values(facts)[repeats.written[repeats.writes == NEVER]]
    open_reads = {}
    if len(places):
        versions.value[version] = repeats.written
        open_reads = _open_reads(facts, polygraph, moments, version, begins, ends)
    spans = moments.rank(begins), moments.rank(ends, of_hubs=NEVER)
    answer = Scheduler(arcs, versions, reads, list(open_reads), spans).run(deadline)
    if not isinstance(answer, Impasse):
        return moments.schedule(answer)
    nodes = moments.node(np.array(answer.moments))
    suspects = marked(polygraph.nodes, nodes[nodes < polygraph.nodes])
    places = np.array([place for readers in answer.readers for place in open_reads[readers]], np.int64)
    return NoOrder(suspects, places[suspects[facts.branch[repeats.read[places]]]])


def _keys_of_values(facts: HistoryFacts) -> Ints:
    repeats = facts.reads.repeats
    keys = filled(int(repeats.value.max(initial=0)) + 1, NONE)
    keys[repeats.value] = facts.log.key[repeats.read]
    return keys


def _open_reads(
    facts: HistoryFacts, polygraph: Polygraph, moments: TimePoints, version: Ints, begins: Ints, ends: Ints
) -> dict[Readers, list[int]]:
    """With their places. A likely write began before the read ended, and wasn't overwritten by its start."""
    repeats, chains = facts.reads.repeats, polygraph.chains
    reader, key, writer = facts.branch[repeats.read], facts.log.key[repeats.read], chains.head.node
    order = sort_order(chains.key, ends[writer])
    before = pair(chains.key, ends[writer])[order].searchsorted(pair(key, begins[reader])) - 1
    latest_begin = running_greatest(chains.key[order], begins[writer[order]])
    overwritten_until = np.where(pick(chains.key[order], before) == key, pick(latest_begin, before), NONE)

    writer = pick(facts.branch, repeats.writes)
    order = sort_order(repeats.written, pick(ends, writer))
    written, writer, version = repeats.written[order], writer[order], version[order]
    start = pair(written, pick(ends, writer)).searchsorted(pair(repeats.value, overwritten_until))
    earliest_begin = np.minimum.accumulate(pair(written, pick(begins, writer))[::-1])[::-1]
    stop = earliest_begin.searchsorted(pair(repeats.value, ends[reader]))

    groups = defaultdict[tuple[int, int, int], list[int]](list)
    for place, group in enumerate(zip(repeats.value.tolist(), start.tolist(), stop.tolist(), strict=True)):
        groups[group].append(place)
    firsts = where(changes(written))
    of_value = dict(
        zip(written[firsts].tolist(), map(np.ndarray.tolist, np.split(version, firsts[1:])), strict=True)
    )
    snapshots, versions = moments.snapshot(reader).tolist(), version.tolist()
    return {
        Readers(
            [snapshots[place] for place in places], of_value[value], versions[start:stop] or of_value[value]
        ): places
        for (value, start, stop), places in groups.items()
    }


def binding_in(facts: HistoryFacts, schedule: Schedule) -> Binding:
    """For each read of a repeated value: its latest write before the snapshot, else the earliest after."""
    repeats = facts.reads.repeats
    commit = pick(schedule.commit, pick(facts.branch, repeats.writes))
    order = sort_order(repeats.written, commit)
    written, writes = repeats.written[order], repeats.writes[order]
    reader = facts.branch[repeats.read]
    place = pair(written, commit[order]).searchsorted(pair(repeats.value, schedule.snapshot[reader])) - 1
    place += pick(written, place) != repeats.value
    place += pick(facts.branch, writes[place]) == reader
    binding: Rows = writes[place]
    return binding
