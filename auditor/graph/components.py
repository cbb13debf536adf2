"""Strongly connected components and topological order, for all runs at once."""

import heapq
from typing import TYPE_CHECKING

import numpy as np

from auditor.columns.arrays import (
    NONE,
    Ints,
    Mask,
    distinct,
    filled,
    greatest,
    marked,
    minor_of,
    pair,
    sort_order,
    spread,
    where,
)
from auditor.columns.ranges import cover_counts
from auditor.graph.edges import Edges

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_DEEPEST = 4
_ROUND_COST = 500
"""Of a round of calls to numpy, in edges."""


def _adjacency(source: Ints, target: Ints, size: int) -> "csr_array":
    """As scipy's searches take a graph, with each edge once. Its own conversion is slower and larger."""
    from scipy.sparse import csr_array

    pairs = distinct(pair(source, target))
    offsets = filled(size + 1, 0)
    np.cumsum(np.bincount(pairs >> 32, minlength=size), out=offsets[1:])
    return csr_array((np.broadcast_to(1.0, len(pairs)), minor_of(pairs), offsets), shape=(size, size))


def strong_components(source: Ints, target: Ints, size: int) -> Ints:
    """A label below `size` for each node, the same for nodes that reach each other."""
    if (source <= target).all():
        return np.arange(size, dtype=np.int32)
    from scipy.sparse.csgraph import connected_components

    labels: Ints = connected_components(_adjacency(source, target, size), connection="strong")[1]
    return labels


def on_cycles(labels: Ints, nodes: int) -> Mask:
    """The nodes whose component has at least two real nodes. With fewer, it only loops through hubs."""
    return (np.bincount(labels[:nodes], minlength=len(labels)) > 1)[labels]


def may_be_on_cycles(edges: Edges, nodes: int) -> Mask:
    """A cheap first cut: in any order of the nodes, a cycle lies under edges that go backwards."""
    source, target = edges.source, edges.target
    size = edges.size(nodes)
    if size > nodes:
        # A hub stands just after the last real node that leads to it.
        entering = (source < nodes) & (target >= nodes)
        behind = greatest(size - nodes, target[entering] - nodes, source[entering])
        place = places_in(sort_order(np.concatenate([np.arange(nodes, dtype=np.int32), behind])))
        source, target = place[source], place[target]
    back = where(source > target)
    uncovered = cover_counts(size, target[back], source[back]) == 0
    gaps = np.insert(uncovered.cumsum(dtype=np.int32), 0, 0)
    spanned: Mask = (gaps[source] == gaps[target]) & (source != target)
    return spanned


def places_in(order: Ints) -> Ints:
    place = np.empty(len(order), np.int32)
    place[order] = np.arange(len(order), dtype=np.int32)
    return place


def topological_order(source: Ints, target: Ints, rank: Ints, depth: int = 0) -> Ints:
    """Each node after all that lead to it, else by `rank`. If there is a cycle, some are left out.

    A node that must wait goes into the group of its highest-ranked ancestor, which leads the group. Groups
    come in the order of their leaders, and the rest of each group is sorted in the same way.
    """
    by_rank = sort_order(rank)
    place = places_in(by_rank)
    source, target = place.take(source), place.take(target)
    leader = (
        _latest_ancestors(source, target, len(rank))
        if depth < _DEEPEST and len(source) > _ROUND_COST
        else None
    )
    if leader is None:
        return by_rank[_lowest_first(source, target, len(rank))]
    inner = where(leader.take(source) == leader.take(target))
    source, target = source[inner], target[inner]
    leads = leader == np.arange(len(rank))
    if leads[target].any():
        return by_rank[:0]
    source, target = (column[~leads[source]] for column in (source, target))
    tangled = marked(len(rank), leader[source[source >= target]])[leader] & ~leads
    nodes, local, edges = where(tangled), tangled.cumsum() - 1, tangled[source]
    turn = np.where(leads, NONE, 0)
    if len(nodes):
        order = topological_order(local[source[edges]], local[target[edges]], nodes, depth + 1)
        if len(order) < len(nodes):
            return by_rank[:0]
        turn[nodes[order]] = np.arange(len(order))
    return by_rank[sort_order(leader, turn)]


def _latest_ancestors(source: Ints, target: Ints, size: int) -> Ints | None:
    """None if the numbers are so far from an order that going node by node is quicker."""
    latest = np.arange(size, dtype=np.int32)
    ahead = where(source > target)
    if not len(ahead):
        return latest
    successors, degree = target.take(sort_order(source)), np.bincount(source, minlength=size)
    offsets = degree.cumsum() - degree
    reached, values, budget = target[ahead], source[ahead], 2 * len(source)
    while budget > 0:
        later = where(values > latest.take(reached))
        if not len(later):
            return latest
        np.maximum.at(latest, reached[later], values[later])
        moved = distinct(reached[later])
        rows, owner = spread(offsets[moved], degree[moved])
        reached, values = successors.take(rows), latest.take(moved).take(owner)
        budget -= len(rows) + _ROUND_COST
    return None


def _lowest_first(source: Ints, target: Ints, size: int) -> Ints:
    """Kahn's algorithm."""
    successors = target[sort_order(source)].data
    offsets = np.append(0, np.bincount(source, minlength=size).cumsum()).data
    waiting = np.bincount(target, minlength=size).tolist()
    ready = [node for node, count in enumerate(waiting) if not count]
    order = []
    while ready:
        node = heapq.heappop(ready)
        order.append(node)
        for successor in successors[offsets[node] : offsets[node + 1]]:
            waiting[successor] -= 1
            if not waiting[successor]:
                heapq.heappush(ready, successor)
    return np.array(order, np.int64)


def serial_order(edges: Edges, nodes: int) -> Ints:
    """The real nodes of a graph without cycles, in an order that keeps every edge, and low numbers first."""
    size = edges.size(nodes)
    labels = strong_components(edges.source, edges.target, size)
    real = greatest(size, labels[:nodes], np.arange(nodes))
    source, target = labels[edges.source], labels[edges.target]
    order: Ints = real[topological_order(source[source != target], target[source != target], real)]
    return order[where(order != NONE)]
